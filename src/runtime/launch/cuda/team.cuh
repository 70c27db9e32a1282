// The GPU's side of runtime/launch/team.hpp. CpuTeam describes the members.
#pragma once

#include "runtime/device/cuda/cuda_device.hpp"
#include "runtime/launch/cuda/warp.cuh"
#include "runtime/launch/team.hpp"
#include "runtime/launch/watchdog.hpp"

namespace anysize {

template <int Threads>
struct GpuTeam {
    static constexpr bool on_gpu = true;
    static constexpr int size = Threads;
    static constexpr int lanes = cuda::warp_size;
    static constexpr int groups = Threads / lanes;

    static constexpr int width = 1;
    using Vector = float;

    float* shared;
    float* values;  ///< One of these and of `indices` for each group.
    int* indices;

    __device__ static float load(const float* from) { return *from; }
    __device__ static void store(float* to, float value) { *to = value; }
    __device__ static float element(float value, int /*i*/) { return value; }
    __device__ static int rank() { return static_cast<int>(threadIdx.x); }
    __device__ static int lane() { return cuda::lane_id(); }
    __device__ static int group() { return cuda::warp_in_block(); }
    __device__ static void sync() { __syncthreads(); }
    __device__ static void sync_group() { __syncwarp(); }

    __device__ float sum(float value) const {
        value = group_sum(value);
        if (lane() == 0) {
            values[group()] = value;
        }
        sync();
        value = group_sum(lane() < groups ? values[lane()] : 0.0F);
        sync();
        return value;
    }

    __device__ Best best(Best own) const {
        own = group_best(own);
        if (lane() == 0) {
            values[group()] = own.value;
            indices[group()] = own.index;
        }
        sync();
        own = group_best({values[lane() % groups], indices[lane() % groups]});
        sync();
        return own;
    }

    __device__ static float group_sum(float value, int part = lanes) {
        return cuda::warp_sum(value, part);
    }
    __device__ static unsigned group_ballot(bool holds) {
        return __ballot_sync(cuda::all_lanes, holds);
    }
    __device__ static int take(int* counter) { return atomicAdd(counter, 1); }

private:
    __device__ static Best group_best(Best own) {
        const float top = cuda::warp_max(own.value);
        return {top, cuda::warp_min(own.value < top ? static_cast<int>(max_int32) : own.index)};
    }
};

/// Room for two teams keeps each within the registers that the oldest profile gives a block.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, 2)
    run_gpu_team(Size begin, Size end, const Kernel kernel) {
    using Team = GpuTeam<Kernel::threads>;
    __shared__ float values[Team::groups];
    __shared__ int indices[Team::groups];
    const Team team{reinterpret_cast<float*>(cuda::shared_memory()), values, indices};
    for (Size task = begin + blockIdx.x; task < end; task += gridDim.x) {
        kernel(team, task);
        team.sync();
    }
}

template <class Kernel>
void launch_gpu_teams(Device& device, std::string_view name, Size tasks, const Kernel& kernel) {
    const Size shared_bytes = shared_floats_of(kernel) * Size{sizeof(float)};
    Size steps = team_steps;
    if constexpr (requires { Kernel::steps; }) {
        steps = Kernel::steps;
    }
    in_slices(device, tasks, tasks * steps, [&](Size begin, Size end) {
        dynamic_cast<cuda::CudaDevice&>(device).launch(
            name, run_gpu_team<Kernel>,
            cuda::Shape::blocks(end - begin, Kernel::threads, shared_bytes), begin, end, kernel);
    });
}

}  // namespace anysize

#define ANYSIZE_GPU_TEAMS(Kernel) \
    template void launch_gpu_teams<Kernel>(Device&, std::string_view, Size, const Kernel&)
