#include "runtime/job/job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "runtime/device/cpu_device.hpp"
#include "runtime/device/gpus.hpp"
#include "runtime/system/limits.hpp"

namespace anysize {
namespace {

constexpr int most_attempts = 16;

Size largest_budget(std::span<const DeviceSlot> slots) {
    return std::ranges::max(slots, {}, &DeviceSlot::budget_bytes).budget_bytes;
}

std::vector<DeviceSlot> usual_team(const Selection& selection) {
    return selection.team(largest_budget(selection.slots) / 2);
}

}  // namespace

Job::Job(const Options& options, int operand_gpu, bool plan_only)
    : options_(&options),
      monitor_(options),
      host_(options, {}, plan_only),
      selection_(select_devices(options, host_.budget_bytes(), operand_gpu, plan_only)),
      slots_(usual_team(selection_)),
      devices_(slots_.size()) {
    if (options.stream != nullptr) {
        gpus::wait_for(options.stream);
    }
}

Device& Job::device(int index) {
    auto& device = devices_.at(index);
    if (!device) {
        const DeviceSlot& slot = slots_[index];
        // Only the first card was opened when it was chosen. Job::run goes on without this one.
        if (const auto problem = slot.is_gpu() ? gpus::card(slot.gpu).problem : std::nullopt) {
            throw MemoryLost(problem->cause + " " + problem->remedy, 0);
        }
        device = slot.is_gpu() ? gpus::open(slot, monitor_)
                               : std::make_unique<CpuDevice>(slot, monitor_);
    }
    return *device;
}

Device& Job::device_on(int gpu) {
    const auto own = std::ranges::find(slots_, gpu, &DeviceSlot::gpu);
    if (own != slots_.end()) {
        return device(static_cast<int>(own - slots_.begin()));
    }
    auto& other = other_gpus_[gpu];
    if (!other) {
        other = gpus::open(whole_gpu(gpu, host_.budget_bytes()), monitor_);
    }
    return *other;
}

void Job::use(std::vector<DeviceSlot> slots) {
    devices_.clear();
    other_gpus_.clear();
    slots_ = std::move(slots);
    devices_.resize(slots_.size());
}

void Job::choose_devices(const std::function<Size()>& plan) {
    const Size largest = largest_budget(selection_.slots);
    std::set<Size> smaller;
    for (const DeviceSlot& slot : selection_.slots) {
        if (slot.budget_bytes < largest) {
            smaller.insert(slot.budget_bytes);
        }
    }
    if (smaller.empty()) {
        return;
    }
    for (const Size least : smaller) {
        const std::vector<DeviceSlot> team = selection_.team(least);
        try {
            use(team);
            const Size tiles = plan();
            for (DeviceSlot& slot : slots_) {
                slot.budget_bytes = largest;
            }
            if (tiles * 2 <= plan() * 3) {
                use(team);
                return;
            }
        } catch (const DoesNotFit&) {
            continue;  // without the smallest card
        }
    }
    use(selection_.team(largest));
}

bool Job::shrink_budgets(int attempt, const MemoryLost& lost) {
    const bool has_worked = std::ranges::any_of(
        devices_, [](const auto& device) { return device && device->has_launched(); });
    if (attempt == most_attempts || options_->ranks || (overwrites_input && has_worked)) {
        return false;
    }
    Size failed = lost.minimum_bytes();
    for (const auto& device : devices_) {
        failed = std::max(failed, device ? device->peak_bytes() : 0);
    }
    use(slots_);  // which gives back what the devices hold
    for (DeviceSlot& slot : selection_.slots) {
        const Size sharers = std::ranges::count(selection_.slots, slot.gpu, &DeviceSlot::gpu);
        const Size real_bytes =
            slot.is_gpu() ? usable_gpu_bytes(slot.gpu, true) : usable_host_bytes();
        // At first trust the new reading. If that was not the cause, go well below what failed.
        // A plan's first buffer may be tiny, and says little: so no step is more than fourfold.
        const Size lower = attempt > 1 ? std::max(failed / 4 * 3, slot.budget_bytes / 4) : max_size;
        slot.budget_bytes = std::min({slot.budget_bytes, real_bytes / sharers, lower});
    }
    use(usual_team(selection_));
    monitor_.restart();
    ++replans_;
    return true;
}

void Job::refuse(std::string_view what, Size minimum_bytes, std::string_view other_remedy) const {
    const DeviceSlot slot = std::ranges::min(slots(), {}, &DeviceSlot::budget_bytes);
    const Size memory = options_->memory.value_or(max_size);
    const bool host_binds = selection_.bound_by_host_memory && memory >= minimum_bytes;
    const Size setting =
        host_binds ? minimum_bytes * host_shares * std::ssize(selection_.slots) : minimum_bytes;
    std::string remedy;
    if (host_binds || memory < minimum_bytes) {
        remedy = fmt::format("Raise {} to {} bytes or more.",
                             host_binds ? "--host-memory" : "--memory", setting);
    } else if (slot.profile.memory_bytes < minimum_bytes) {
        remedy = fmt::format("That is more than {} has: use a larger device.", slot.profile.name);
    } else {
        remedy = "Too little of its memory is free: close other programs, or use fewer devices.";
    }
    if (!slot.is_gpu() && !host_binds && memory >= minimum_bytes) {
        remedy += os::memory_limit_note();
    }
    throw DoesNotFit(fmt::format("{} needs at least {} on {}, and the budget is {}. {}{}{}", what,
                                 format_size(minimum_bytes), device_name(slot.gpu),
                                 format_size(slot.budget_bytes), remedy,
                                 other_remedy.empty() ? "" : " ", other_remedy),
                     setting);
}

Size Job::host_bytes_of_devices(int devices, Size buffer_bytes) const {
    const DeviceSlot& slot = slots().front();
    return devices * (slot.is_gpu() ? slot.ring_bytes : buffer_bytes);
}

Report Job::described(Report report) const {
    const auto team = slots().first(report.devices);
    std::set<int> used;
    for (const DeviceSlot& slot : team) {
        used.insert(slot.gpu);
    }
    report.device = team.front().is_gpu() ? fmt::format("cuda:{}", fmt::join(used, ",")) : "cpu";
    report.device_note = selection_.note;
    report.budget_bytes = std::ranges::min(team, {}, &DeviceSlot::budget_bytes).budget_bytes;
    return report;
}

Report Job::measured(Report report) const {
    Size peak = 0;
    for (const auto& device : devices_) {
        peak = std::max(peak, device ? device->peak_bytes() : 0);
    }
    report.peak_bytes = peak;
    if (replans_ > 0) {
        report.counts["replans"] = replans_;
    }
    report.host_bytes = host_.peak_bytes();
    report.disk_bytes = host_.peak_disk_bytes();
    report.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    return report;
}

}  // namespace anysize
