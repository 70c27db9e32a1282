// The CPU's side of runtime/launch/team.hpp.
#pragma once

#include <atomic>
#include <cstring>
#include <vector>

#include "runtime/device/cpu_device.hpp"
#include "runtime/launch/team.hpp"

#if defined(__x86_64__) && !defined(__clang__) && !defined(ANYSIZE_SANITIZED)
#define ANYSIZE_FOR_EACH_CPU __attribute__((target_clones("arch=x86-64-v3", "default"), flatten))
#else
#define ANYSIZE_FOR_EACH_CPU
#endif

namespace anysize {

struct CpuTeam {
    static constexpr bool on_gpu = false;
    static constexpr int size = 1;
    static constexpr int lanes = 1;  ///< Threads in a group.
    static constexpr int groups = 1;

    /// What a thread computes on at once. It has arithmetic, comparisons and `?:`.
    static constexpr int width = 8;
    using Vector = float __attribute__((vector_size(width * sizeof(float))));

    float* shared = nullptr;

    static Vector load(const float* from) {
        Vector value;
        std::memcpy(&value, from, sizeof(value));
        return value;
    }
    static void store(float* to, const Vector& value) { std::memcpy(to, &value, sizeof(value)); }
    static float element(const Vector& value, int i) { return value[i]; }

    static int rank() { return 0; }
    static int lane() { return 0; }
    static int group() { return 0; }
    static void sync() {}
    static void sync_group() {}

    // Every thread of the team, or of the group, calls these, and gets the result.
    static float sum(float value) { return value; }
    static Best best(Best own) { return own; }
    /// Over each run of `part` lanes, which is a power of two.
    static float group_sum(float value, int /*part*/ = lanes) { return value; }
    /// A bit for each lane.
    static unsigned group_ballot(bool holds) { return holds ? 1 : 0; }

    /// Counts up a number that all teams share, and gives its earlier value.
    static int take(int* counter) { return std::atomic_ref(*counter)++; }
};

template <class Kernel>
ANYSIZE_FOR_EACH_CPU void run_cpu_team(const Kernel& kernel, float* shared, Size begin, Size end) {
    const Kernel local = kernel;  // which no store can alias
    for (Size task = begin; task < end; ++task) {
        local(CpuTeam{shared}, task);
    }
}

template <class Kernel>
void launch_cpu_teams(Device& device, std::string_view name, Size tasks, const Kernel& kernel) {
    constexpr Size runs_per_thread = 32;
    const int threads = device.slot().threads;
    const Size step = std::max<Size>(tasks / (threads * runs_per_thread), 1);
    std::vector<std::vector<float>> shared(threads);
    dynamic_cast<CpuDevice&>(device).launch(
        name, ceil_div(tasks, step), threads, [&](Size run, int worker) {
            shared[worker].resize(shared_floats_of(kernel));
            run_cpu_team(kernel, shared[worker].data(), run * step,
                         std::min(tasks, (run + 1) * step));
        });
}

}  // namespace anysize

#define ANYSIZE_CPU_TEAMS(Kernel) \
    template void launch_cpu_teams<Kernel>(Device&, std::string_view, Size, const Kernel&)
