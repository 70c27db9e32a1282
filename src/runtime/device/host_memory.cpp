#include "runtime/device/host_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>

#include "runtime/base/sizes.hpp"
#include "runtime/device/spills.hpp"
#include "runtime/system/disk.hpp"
#include "runtime/system/faults.hpp"
#include "runtime/system/limits.hpp"
#include "runtime/system/os.hpp"

namespace anysize {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view scratch_remedy =
    "Free some space, point --scratch at another disk, or raise --host-memory.";

/// Where devices' buffers have passed the budget already, arrays this small stay in RAM: a file and
/// its mapping would cost as much. Elsewhere they spill like any other, or many would pass it.
constexpr Size least_spilled_bytes = 4 * kib;

/// Every job's spilled arrays, since one job's operands are often another's result.
struct Spills {
    std::mutex mutex;
    std::map<void*, Size> bytes_at;
};

Spills& spills() {
    static auto* const all = new Spills;  // arrays may be dropped while the process exits
    return *all;
}

}  // namespace

std::span<std::byte> spill_holding(const void* address) {
    const std::scoped_lock lock(spills().mutex);
    const auto after = spills().bytes_at.upper_bound(const_cast<void*>(address));
    if (after == spills().bytes_at.begin()) {
        return {};
    }
    const auto& [start, bytes] = *std::prev(after);
    const std::span mapping(static_cast<std::byte*>(start), static_cast<std::size_t>(bytes));
    return std::less<const void*>()(address, mapping.data() + bytes) ? mapping
                                                                     : std::span<std::byte>();
}

Tensor vector_tensor(const Array& array) {
    Tensor vector = Tensor::of(array, {array.size()});
    vector.mapping = spill_holding(array.data());
    return vector;
}

Size usable_host_bytes() {
    // Asking the system takes as long as a small job, so a recent answer serves, corrected for the
    // blocks that have come and gone since.
    using Clock = std::chrono::steady_clock;
    static std::atomic<Size> without_blocks;
    static std::atomic<Clock::time_point> stale_at;
    if (const auto now = Clock::now(); now >= stale_at.load()) {
        without_blocks = os::memory_room().bytes + os::large_block_bytes();
        stale_at = now + std::chrono::milliseconds(100);
    }
    return os::usable_part(std::max<Size>(without_blocks - os::large_block_bytes(), 0));
}

struct HostMemory::Ledger {
    Size budget_bytes = 0;
    bool has_set_budget = false;
    fs::path chosen_folder;
    fs::path output_folder;

    std::mutex mutex;
    Size live_bytes = 0;
    Size peak_bytes = 0;
    Size disk_bytes = 0;
    Size peak_disk_bytes = 0;

    [[nodiscard]] fs::path folder() const {
        return chosen_folder.empty() ? default_scratch(output_folder) : chosen_folder;
    }

    bool charge(Size bytes, bool regardless) {
        const std::scoped_lock lock(mutex);
        const bool stays =
            regardless || (bytes <= least_spilled_bytes && live_bytes > budget_bytes);
        if (!stays && bytes > budget_bytes - live_bytes) {
            return false;
        }
        live_bytes += bytes;
        faults::count_live(bytes);
        peak_bytes = std::max(peak_bytes, live_bytes);
        return true;
    }

    void refund(Size bytes) {
        const std::scoped_lock lock(mutex);
        live_bytes -= bytes;
        faults::count_live(-bytes);
    }

    std::shared_ptr<void> map_file(std::string_view name, Size bytes) const {
        const std::string what = fmt::format("the scratch file for {}", name);
        require_space(folder(), bytes, what, scratch_remedy);
        require_mappable(name, bytes);
        try {
            const os::TemporaryFile file(folder());
            file.reserve(bytes);
            return file.map(bytes);
        } catch (const std::system_error& error) {
            throw_disk_error(error, bytes, fmt::format("{} in '{}'", what, folder().string()),
                             scratch_remedy);
        }
    }
};

HostMemory::HostMemory(const Options& options, const fs::path& output_folder, bool plan_only)
    : ledger_(std::make_shared<Ledger>()) {
    if (options.host_memory.value_or(0) < 0) {
        throw InvalidInput("--host-memory cannot be negative.");
    }
    ledger_->budget_bytes = std::min(options.host_memory.value_or(max_size), usable_host_bytes());
    if (plan_only && !options.like.empty() && options.host_memory) {
        ledger_->budget_bytes = *options.host_memory;
    }
    ledger_->has_set_budget = options.host_memory.has_value();
    ledger_->chosen_folder = options.scratch;
    ledger_->output_folder = output_folder;
    if (std::error_code error;
        !options.scratch.empty() && !fs::is_directory(options.scratch, error)) {
        fs::create_directories(options.scratch, error);
        if (error) {
            throw InvalidInput(fmt::format("Cannot use '{}' as the scratch folder: {}.",
                                           options.scratch.string(), error.message()));
        }
    }
}

Array HostMemory::allocate(std::string_view name, Type type, Size count) {
    const Size bytes = checked_mul(count, size_of(type));
    if (ledger_->charge(bytes, false)) {
        if (const auto memory =
                faults::strikes(faults::Kind::host_allocation) ? nullptr : os::allocate(bytes)) {
            const auto release = [memory, bytes, ledger = ledger_](void*) {
                ledger->refund(bytes);
            };
            return {{memory.get(), release}, count, type};
        }
        ledger_->refund(bytes);
    }
    return spill(name, type, std::max<Size>(count, 1)).slice(0, count);
}

bool HostMemory::is_spilled(const Array& array) {
    const std::scoped_lock lock(spills().mutex);
    return spills().bytes_at.contains(array.data());
}

Array HostMemory::spill(std::string_view name, Type type, Size count) {
    const Size bytes = checked_mul(count, size_of(type));
    const auto mapping = ledger_->map_file(name, bytes);
    {
        const std::scoped_lock lock(ledger_->mutex, spills().mutex);
        spills().bytes_at[mapping.get()] = bytes;
        ledger_->disk_bytes += bytes;
        ledger_->peak_disk_bytes = std::max(ledger_->peak_disk_bytes, ledger_->disk_bytes);
    }
    const auto release = [mapping, bytes, ledger = ledger_](void* address) {
        const std::scoped_lock lock(ledger->mutex, spills().mutex);
        spills().bytes_at.erase(address);
        ledger->disk_bytes -= bytes;
    };
    return {{mapping.get(), release}, count, type};
}

std::shared_ptr<void> HostMemory::set_aside(Size bytes) {
    ledger_->charge(bytes, true);
    return {nullptr, [bytes, ledger = ledger_](void*) { ledger->refund(bytes); }};
}

void HostMemory::require_room(std::string_view name, Size bytes) const {
    if (bytes > free_bytes()) {
        require_space(ledger_->folder(), bytes - free_bytes(),
                      fmt::format("the scratch file for {}", name), scratch_remedy);
    }
}

void HostMemory::require_mappable(std::string_view name, Size bytes) {
    require_file_size(bytes, fmt::format("the scratch file for {}", name));
    require_address_space(bytes, name);
}

void HostMemory::trim() {
    const std::scoped_lock lock(spills().mutex);
    for (const auto& [address, bytes] : spills().bytes_at) {
        os::drop_pages(address, bytes);
    }
}

bool HostMemory::has_set_budget() const { return ledger_->has_set_budget; }

Size HostMemory::budget_bytes() const { return ledger_->budget_bytes; }

Size HostMemory::free_bytes() const {
    const std::scoped_lock lock(ledger_->mutex);
    return std::max<Size>(ledger_->budget_bytes - ledger_->live_bytes, 0);
}

Size HostMemory::peak_bytes() const {
    const std::scoped_lock lock(ledger_->mutex);
    return ledger_->peak_bytes;
}

Size HostMemory::peak_disk_bytes() const {
    const std::scoped_lock lock(ledger_->mutex);
    return ledger_->peak_disk_bytes;
}

}  // namespace anysize
