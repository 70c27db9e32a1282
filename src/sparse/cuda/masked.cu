// The entries of a product that a mask wants, and no others.
//
// Where the rows of A and of the mask are short, a thread sums each wanted entry by itself. In
// other rows, each entry (i, k) of A meets row k of B and row i of the mask. The shorter of the two
// is looked up in the longer, so the work follows the mask where that is sparse.
#include "runtime/device/cuda/cuda_device.hpp"
#include "runtime/launch/watchdog.hpp"
#include "sparse/cuda/row_classes.cuh"

namespace anysize::sparse::gpu {
namespace {

/// Of a search, for the watchdog. Most are in the cache, but entries differ much.
constexpr Size steps_per_search = 16;

/// Tells the rows whose wanted entries get a thread each.
struct ShortRule {
    static constexpr int most_terms = 128;
    int most_wanted;

    __device__ bool operator()(const TileOperand& a, const TileOperand& mask, Size row) const {
        return a.offsets[row + 1] - a.offsets[row] <= most_terms &&
               mask.offsets[row + 1] - mask.offsets[row] <= most_wanted;
    }
};

template <class V>
__global__ void start_sums(Semiring semiring, Size count, int* columns, V* sums, int* has_long) {
    if (cuda::thread_in_grid() == 0) {
        *has_long = 0;
    }
    for (Size i = cuda::thread_in_grid(); i < count; i += cuda::threads_in_grid()) {
        columns[i] = -1;
        sums[i] = empty_sum<V>(semiring);
    }
}

/// A short row has 2 to the power `shift` lanes. It notes whether any row is not short.
template <class V>
__global__ void sum_wanted(TileProduct tile, TileOperand mask, ShortRule is_short, int shift,
                           Size begin, Size end, int* columns, V* sums, int* has_long) {
    for (Size task = (begin << shift) + cuda::thread_in_grid(); task < (end << shift);
         task += cuda::threads_in_grid()) {
        const Size row = task >> shift;
        if (!is_short(tile.a, mask, row)) {
            *has_long = 1;
            continue;
        }
        const Rows32 terms{tile.a.offsets[row], tile.a.offsets[row + 1]};
        const Size past = mask.offsets[row + 1];
        for (Size wanted = mask.offsets[row] + task - (row << shift); wanted < past;
             wanted += 1 << shift) {
            const int column = mask.columns[wanted];
            V sum = empty_sum<V>(tile.semiring);
            bool is_reached = false;
            for (int term = terms.begin; term < terms.end; ++term) {
                const int b_row = tile.a.columns[term];
                const int first = tile.b.offsets[b_row];
                const int count = tile.b.offsets[b_row + 1] - first;
                const int found = first + last_up_to(count, column, [&](int i) {
                                      return tile.b.columns[first + i];
                                  });
                if (count > 0 && tile.b.columns[found] == column) {
                    is_reached = true;
                    sum =
                        add_product(tile.semiring, sum, static_cast<const V*>(tile.a.values)[term],
                                    static_cast<const V*>(tile.b.values)[found]);
                }
            }
            if (is_reached) {
                columns[wanted] = column;
                sums[wanted] = sum;
            }
        }
    }
}

/// A warp takes 32 entries of A, and shares out their searches.
template <class V>
__global__ void add_wanted(TileProduct tile, TileOperand mask, ShortRule is_short, Size begin,
                           Size end, int* columns, V* sums, const int* has_long) {
    if (*has_long == 0) {
        return;
    }
    const auto from = [](int lane, int value) { return __shfl_sync(all_lanes, value, lane); };
    for (Size entry = begin + cuda::thread_in_grid(); entry - lane_id() < end;
         entry += cuda::threads_in_grid()) {
        Rows32 of_b{};
        Rows32 of_mask{};
        if (entry < end) {
            const int row = last_up_to(tile.rows, static_cast<int>(entry),
                                       [&](int i) { return tile.a.offsets[i]; });
            if (!is_short(tile.a, mask, row)) {
                const int b_row = tile.a.columns[entry];
                of_b = {tile.b.offsets[b_row], tile.b.offsets[b_row + 1]};
                of_mask = {mask.offsets[row], mask.offsets[row + 1]};
            }
        }
        const int b_length = of_b.end - of_b.begin;
        const int mask_length = of_mask.end - of_mask.begin;
        const auto [before, total] = cuda::warp_prefix<Size>(min(b_length, mask_length));
        for (Size search = lane_id(); search - lane_id() < total; search += warp_size) {
            int lane = 0;
            for (int step = warp_size / 2; step > 0; step /= 2) {
                lane += __shfl_sync(all_lanes, before, lane + step) <= search ? step : 0;
            }
            const auto index = static_cast<int>(search - __shfl_sync(all_lanes, before, lane));
            int in_b = from(lane, of_b.begin);
            int in_mask = from(lane, of_mask.begin);
            const int b_count = from(lane, b_length);
            const int mask_count = from(lane, mask_length);
            if (search >= total) {
                continue;
            }
            const bool seeks_in_b = mask_count < b_count;
            const int* const longer = seeks_in_b ? tile.b.columns + in_b : mask.columns + in_mask;
            const int column = (seeks_in_b ? mask.columns + in_mask : tile.b.columns + in_b)[index];
            const int found =
                last_up_to(max(b_count, mask_count), column, [&](int i) { return longer[i]; });
            if (longer[found] == column) {
                in_b += seeks_in_b ? found : index;
                in_mask += seeks_in_b ? index : found;
                columns[in_mask] = column;
                add_atomically(
                    tile.semiring, sums + in_mask,
                    product_of(tile.semiring,
                               static_cast<const V*>(tile.a.values)[entry - lane_id() + lane],
                               static_cast<const V*>(tile.b.values)[in_b]));
            }
        }
    }
}

}  // namespace

void fill_masked(Device& any_device, const TileProduct& tile, Size a_entries, Size b_entries,
                 const CsrView& mask, const Buffers& buffers, const Array& columns,
                 const Array& values) {
    auto& device = dynamic_cast<cuda::CudaDevice&>(any_device);
    int* const has_long = buffers.get(queue_name).as<int>();
    // A row of the mask that is far longer than B's is better searched than walked.
    const ShortRule is_short{static_cast<int>(
        std::min<Size>((2 * b_entries / std::max(tile.b_rows, 1)) + 8, ShortRule::most_terms))};
    const Size usual = ceil_div(mask.entries(), mask.rows);
    const int shift = std::min<int>(std::bit_width(static_cast<unsigned>(usual - 1)), 5);
    const Size steps = capped_mul(a_entries, usual * steps_per_search, max_size / 2);
    with_ring_value(values.type(), tile.semiring, [&]<class V>() {
        device.launch("start masked sums", start_sums<V>, cuda::Shape::items(mask.entries()),
                      tile.semiring, mask.entries(), columns.as<int>(), values.as<V>(), has_long);
        in_slices(device, mask.rows, steps, [&](Size begin, Size end) {
            device.launch("sum masked products", sum_wanted<V>,
                          cuda::Shape::items((end - begin) << shift), tile, tile_operand(mask),
                          is_short, shift, begin, end, columns.as<int>(), values.as<V>(), has_long);
        });
        in_slices(device, a_entries, steps, [&](Size begin, Size end) {
            device.launch("add masked products", add_wanted<V>, cuda::Shape::items(end - begin),
                          tile, tile_operand(mask), is_short, begin, end, columns.as<int>(),
                          values.as<V>(), has_long);
        });
    });
}

}  // namespace anysize::sparse::gpu
