// The CPU's kernels: threads take runs of rows, each with its own accumulator.
#include <numeric>
#include <vector>

#include "runtime/base/dispatch.hpp"
#include "sparse/back_ends.hpp"
#include "sparse/cpu/accumulator.hpp"

namespace anysize::sparse::cpu {
namespace {

/// Enough tasks that a few heavy rows do not leave threads idle.
constexpr Size tasks_per_worker = 128;
constexpr Size most_rows_per_task = 4096;
constexpr Size least_sampled_rows = 8;
/// A task reads the clock, which takes as long as a short row. One thread needs no finer ones.
constexpr Size least_rows_alone = 32;

template <class V>
class CpuMultiplier final : public Multiplier {
public:
    CpuMultiplier(CpuDevice& device, const Workspace& workspace, const Buffers& buffers)
        : Multiplier(buffers), device_(&device), memory_(buffers.get(accumulators_name)) {
        for (int worker = 0; worker < workspace.workers; ++worker) {
            accumulators_.emplace_back(memory_.as<char>() + (worker * accumulator_bytes(workspace)),
                                       workspace, device.monitor());
        }
    }

    Size count(const TileProduct& tile, bool advance) override {
        Size* sizes = offsets().template as<Size>();
        for_each_row(
            "count rows", tile, 0, tile.rows, advance,
            [&](Accumulator<V>& accumulator, int begin, int end) {
                accumulator.count_rows(tile, begin, end, sizes + 1);
            },
            [&](Accumulator<V>& accumulator, int row, bool is_first) {
                sizes[row + 1] = !is_first && shift_from_row_before(tile, row) >= 0
                                     ? sizes[row]
                                     : accumulator.count(tile, row);
            });
        sizes[0] = 0;
        std::partial_sum(sizes, sizes + tile.rows + 1, sizes);
        return sizes[tile.rows];
    }

    void fill(const TileProduct& tile, const TileOutput& output, bool advance) override {
        const Size* starts = offsets().template as<Size>();
        with_index(output.columns.type(), [&]<class Column>() {
            auto* columns = output.columns.as<Column>();
            V* values = output.values.as<V>();
            for_each_row(
                "fill rows", tile, output.begin, output.end, advance,
                [&](Accumulator<V>& accumulator, int begin, int end) {
                    const Size place = starts[begin] - output.first_entry;
                    accumulator.fill_rows(tile, begin, end, columns + place, values + place);
                },
                [&](Accumulator<V>& accumulator, int row, bool is_first) {
                    const Size place = starts[row] - output.first_entry;
                    const auto entries = static_cast<int>(starts[row + 1] - starts[row]);
                    Column* own = columns + place;
                    const bool may_repeat = !output.has_columns && !is_first &&
                                            starts[row] - starts[row - 1] == entries;
                    const int shift = may_repeat ? shift_from_row_before(tile, row) : -1;
                    if (shift >= 0) {
                        std::transform(own - entries, own, own,
                                       [=](Column column) { return column + shift; });
                    }
                    if (shift >= 0 || output.has_columns) {
                        accumulator.refill(tile, row, own, values + place, entries);
                    } else {
                        accumulator.fill(tile, row, own, values + place);
                    }
                });
        });
    }

private:
    /// A thread has done the row before, unless `visit` is told that this is its first. A task
    /// whose middle row suits the whole width, and repeats no pattern, goes to `visit_all` instead.
    template <class VisitAll, class Visit>
    void for_each_row(std::string_view name, const TileProduct& tile, int begin, int end,
                      bool advance, const VisitAll& visit_all, const Visit& visit) {
        const auto workers = static_cast<int>(accumulators_.size());
        const Size step = std::clamp<Size>((end - begin) / (workers * tasks_per_worker),
                                           workers == 1 ? least_rows_alone : 1, most_rows_per_task);
        device_->launch(name, ceil_div(end - begin, step), workers, [&](Size task, int worker) {
            const Size first = begin + (task * step);
            const Size last = std::min<Size>(end, first + step);
            const auto middle = static_cast<int>((first + last) / 2);
            if (last - first >= least_sampled_rows &&
                accumulators_[worker].suits_whole_width(tile, middle) &&
                shift_from_row_before(tile, middle) < 0) {
                visit_all(accumulators_[worker], static_cast<int>(first), static_cast<int>(last));
            } else {
                for (Size row = first; row < last; ++row) {
                    visit(accumulators_[worker], static_cast<int>(row), row == first);
                }
            }
            if (advance) {
                device_->monitor().advance(last - first);
            }
        });
    }

    CpuDevice* device_;
    Array memory_;
    std::vector<Accumulator<V>> accumulators_;
};

}  // namespace

Size accumulator_bytes(const Workspace& workspace) { return AccumulatorLayout(workspace).bytes; }

std::unique_ptr<Multiplier> make_multiplier(CpuDevice& device, const Workspace& workspace,
                                            const Buffers& buffers) {
    return with_ring_value(
        workspace.value_type, workspace.semiring, [&]<class V>() -> std::unique_ptr<Multiplier> {
            return std::make_unique<CpuMultiplier<V>>(device, workspace, buffers);
        });
}

}  // namespace anysize::sparse::cpu
