#include "sparse/driver.hpp"

#include <deque>
#include <ranges>

#include "runtime/dispatch.hpp"
#include "sparse/back_ends.hpp"
#include "sparse/worker.hpp"

namespace anysize::sparse {
namespace {

Survey survey_of(Job& job, const Operands& operands) {
    if constexpr (ANYSIZE_WITH_CUDA != 0) {
        if (operands.a.offsets.gpu != on_host) {
            return gpu::survey(job.device(0), operands.a, operands.b);
        }
    }
    return survey(operands.a, operands.b, job.monitor());
}

bool readable_in_place(const CsrView& matrix, const DeviceSlot& slot) {
    return matrix.offsets.gpu == slot.gpu && matrix.columns.type == Type::int32 &&
           matrix.entries() <= tile_limit;
}

/// Turns offsets that start from 0 in each panel into the matrix's own.
void join_panels(const std::vector<Rows>& panels, Size* offsets, Monitor& monitor) {
    for (const Rows panel : panels) {
        monitor.poll();
        const Size before = offsets[panel.begin];
        for (Size row = panel.begin + 1; before > 0 && row <= panel.end; ++row) {
            offsets[row] += before;
        }
    }
}

}  // namespace

Driver::Driver(Job& job, const Request& request, const Operands& operands, Destination& destination)
    : job_(&job),
      request_(&request),
      operands_(&operands),
      destination_(&destination),
      survey_(survey_of(job, operands)) {
    const DeviceSlot& slot = job.slots().front();
    const Type value_type = operands.a.values.type;
    problem_ = {static_cast<const ProductBounds&>(survey_),
                operands.a.rows,
                operands.b.rows,
                operands.b.cols,
                operands.a.entries(),
                operands.b.entries(),
                value_type,
                operands.shared,
                readable_in_place(operands.a, slot) && readable_in_place(operands.b, slot),
                operands.held.bytes(),
                capped_mul(destination.window_entries(value_type), 2, max_size)};
    plan_ = plan_product(problem_, job.slots());
    if (plan_) {
        plan_->workspace.semiring = operands.semiring;
    }
}

const Plan& Driver::plan() const {
    if (!plan_) {
        job_->refuse("This product", minimum_budget(problem_, job_->slots()));
    }
    return *plan_;
}

BufferList Driver::buffers(Size entries) const {
    BufferList list = operands_->held;
    list.add(plan().input_buffers(job_->slots().front()));
    list.add(plan().output_buffers(entries));
    return list;
}

Size Driver::array_bytes() const {
    const Size arrays = checked_add(
        destination_->host_bytes(request_->header_at_most(problem_.entries_at_most),
                                 std::min(problem_.heaviest_row, problem_.cols), plan().devices),
        plan().devices * Worker::host_bytes(problem_, plan()));
    return checked_add(arrays, operands_->unread_bytes);
}

Report Driver::planned() const {
    const BufferList list = buffers(problem_.entries_at_most);
    Report report = job_->planned(larger(list, operands_->peak), plan().devices,
                                  estimate_tiles(problem_, plan()));
    job_->plan_host(report, list.bytes(), array_bytes());
    return report;
}

std::vector<Rows> Driver::panels() const {
    const View& offsets = operands_->a.offsets;
    // A writer takes rows in order, so devices work at the same time only if they take turns at
    // parts of about a window.
    constexpr Size most_turns = 1024;
    const Size devices = plan().devices;
    const Size windows =
        ceil_div(problem_.entries_at_most, destination_->window_entries(problem_.value_type));
    const Size turns = devices == 1
                           ? 1
                           : std::clamp<Size>(ceil_div(windows, devices), 1,
                                              std::min(most_turns, problem_.rows / devices));
    std::vector<Rows> panels;
    Size begin = 0;
    for (const Size part_end :
         balanced_ends(survey_, problem_.rows, static_cast<int>(turns * devices))) {
        while (begin < part_end) {
            const Size end = largest_that_fits(
                begin + 1, std::min(part_end, begin + plan().workspace.rows), [&](Size row) {
                    return !plan().copies_a ||
                           index_at(offsets, row) - index_at(offsets, begin) <= plan().a_entries;
                });
            panels.push_back({begin, end});
            begin = end;
        }
    }
    return panels;
}

Outcome<Csr> Driver::run(bool only_counts) {
    const int devices = plan().devices;
    const std::vector<Rows> all_panels = panels();
    const auto for_own_panels = [&](int device, const auto& step) {
        for (std::size_t i = device; i < all_panels.size(); i += devices) {
            step(all_panels[i]);
        }
    };
    if (!only_counts) {
        destination_->expect_at_least(request_->header(problem_.entries_at_least));
    }

    const auto device_share = job_->host().set_aside(
        job_->host_bytes_of_devices(devices, buffers(problem_.entries_at_most).bytes()));
    const Array offset_array =
        job_->host().allocate("the offsets of C", Type::int64, problem_.rows + 1);
    Size* offsets = offset_array.as<Size>();
    std::deque<Worker> workers;
    for (int device = 0; device < devices; ++device) {
        workers.emplace_back(*job_, device, *operands_, plan());
    }

    job_->monitor().begin("Counting", problem_.rows);
    job_->on_devices(devices, [&](int device, Device& /*unused*/) {
        for_own_panels(device, [&](Rows panel) {
            workers[device].count(panel, offsets);
            HostMemory::trim();
        });
    });
    join_panels(all_panels, offsets, job_->monitor());

    const CsrHeader header = request_->header(offsets[problem_.rows]);
    const std::map<std::string, Size> counts{{"entries", header.entries},
                                             {"products", problem_.products}};
    if (only_counts) {
        Report report = job_->planned(larger(buffers(0), operands_->peak), devices,
                                      std::max<Size>(std::ssize(all_panels), 1));
        report.counts = counts;
        return {{}, report};
    }
    for (Worker& worker : workers) {
        worker.reserve_output(header.entries);
    }
    destination_->begin(header, offset_array, devices);
    job_->monitor().begin("Multiplying", problem_.rows);
    job_->on_devices(devices, [&](int device, Device& /*unused*/) {
        Background background(job_->monitor());
        for_own_panels(device, [&](Rows panel) {
            workers[device].fill(panel, offsets, *destination_, background);
        });
        background.wait();
    });

    Size tiles = 0;
    for (const Worker& worker : workers) {
        tiles += worker.tiles();
    }
    Report report = job_->planned(larger(buffers(header.entries), operands_->peak), devices,
                                  std::max<Size>(tiles, 1));
    report.counts = counts;
    return {destination_->finish(), report};
}

}  // namespace anysize::sparse
