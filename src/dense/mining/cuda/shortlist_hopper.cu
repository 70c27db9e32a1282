// Shortlists by Hopper's `wgmma`. Three groups of warps each keep 64 queries in registers, while
// bulk copies stream the references through shared memory. One group multiplies as the others
// reduce.
#include <array>

#include "dense/cuda/hopper.cuh"
#include "dense/mining/cuda/shortlist.cuh"

namespace anysize::dense::mining::gpu {
namespace {

using namespace hopper;

constexpr int consumers = 3;
constexpr int threads = (consumers + 1) * group_threads;
constexpr int stages = 6;
constexpr int step_bytes = 4 * slab_bytes;
constexpr int bias_bytes = right_rows * sizeof(float);

__host__ __device__ constexpr int stage_bytes(int steps) {
    return (steps * step_bytes) + bias_bytes;
}

#ifdef ANYSIZE_ON_HOPPER

/// A group's scores as a table with rows of 8. The best is where the best row meets the best
/// column, and the second is in another row or another column. That takes two comparisons for each
/// score, where keeping the best two would take four, which is more than the tensor cores wait for.
struct Table {
    static constexpr int width = 8;

    float columns[width];
    TopTwo rows;

    __device__ void clear() {
        rows = {};
#pragma unroll
        for (float& column : columns) {
            column = no_score;
        }
    }

    /// Gives the row's best.
    __device__ __forceinline__ float add(const float (&scores)[width]) {
#pragma unroll
        for (int i = 0; i < width; ++i) {
            columns[i] = fmaxf(columns[i], scores[i]);
        }
        return fmaxf(fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3])),
                     fmaxf(fmaxf(scores[4], scores[5]), fmaxf(scores[6], scores[7])));
    }

    [[nodiscard]] __device__ TopTwo top() const {
        TopTwo across;
#pragma unroll
        for (int i = 0; i < width; i += 2) {
            across.add(placed(columns[i], i), placed(columns[i + 1], i + 1));
        }
        return {placed(rows.best, place_of(rows.best) | (place_of(across.best) % width)),
                fmaxf(rows.second, across.second)};
    }
};

/// Takes in a tile's scores, whose first has `place` in its group.
__device__ __forceinline__ void reduce(const Sums& sums, const float2* biases,
                                       const float (&scales)[2], unsigned place,
                                       Table (&tables)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        float bests[2][2];
#pragma unroll
        for (int line = 0; line < 2; ++line) {
            float scores[2][Table::width];
#pragma unroll
            for (int pair = 0; pair < Table::width / 2; ++pair) {
                const int j = (8 * half) + (4 * line) + pair;
                const float2 bias = biases[4 * j];
#pragma unroll
                for (int row = 0; row < 2; ++row) {
                    scores[row][2 * pair] = fmaf(bias.x, scales[row], sums[(4 * j) + (2 * row)]);
                    scores[row][(2 * pair) + 1] =
                        fmaf(bias.y, scales[row], sums[(4 * j) + (2 * row) + 1]);
                }
            }
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                bests[row][line] = placed(tables[row].add(scores[row]),
                                          place + (Table::width * (2 * half + line)));
            }
        }
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            tables[row].rows.add(bests[row][0], bests[row][1]);
        }
    }
}

// The groups multiply in turn, which is 2% quicker than leaving it to chance.
__device__ void await_turn(int consumer) {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + consumer), "n"(2 * group_threads));
}

__device__ void pass_turn(int consumer) {
    asm volatile("bar.arrive %0, %1;" ::"r"(1 + ((consumer + 1) % consumers)),
                 "n"(2 * group_threads));
}

template <int steps>
__device__ __forceinline__ void load_queries(const Shortlist& list, int tile, int chunk,
                                             Fragment (&fragments)[2 * steps]) {
    constexpr int slab_words = left_rows * 4;
    const unsigned* words = reinterpret_cast<const unsigned*>(list.queries) +
                            ((Size{tile} * list.chunks + chunk) * (4 * steps * slab_words)) +
                            (4 * own_row()) + (lane_id() % 4);
#pragma unroll
    for (int i = 0; i < 8 * steps; ++i) {
        fragments[i / 4][i % 4] = __ldg(words + (i / 2 * slab_words) + (i % 2 * 8 * 4));
    }
}

#endif

/// Unless the rows are `wide`, they are one chunk.
template <int steps, bool wide>
__global__ void __launch_bounds__(threads, 1) shortlist([[maybe_unused]] const Shortlist list) {
#ifdef ANYSIZE_ON_HOPPER
    constexpr int tile_bytes = steps * step_bytes;
    const int chunks = wide ? list.chunks : 1;
    Ring<stages, stage_bytes(steps)> ring;
    const auto produce = [&] {
        list.for_each_task([&](int /*row_block*/, int begin, int end) {
            const int stop = min(list.padded_references, end * list.segment_length) / right_rows;
            for (int tile = begin * list.segment_length / right_rows; tile < stop; ++tile) {
                for (int chunk = 0; chunk < chunks; ++chunk, ring.advance()) {
                    ring.claim(stage_bytes(steps));
                    ring.copy(0,
                              list.references + ((Size{tile} * chunks + chunk) * (tile_bytes / 16)),
                              tile_bytes);
                    ring.copy(tile_bytes, list.biases + (Size{tile} * right_rows), bias_bytes);
                }
            }
        });
    };
    const auto consume = [&](int consumer) {
        Sums sums = {};
        if (!wide && consumer == consumers - 1) {
            pass_turn(consumer);
        }
        list.for_each_task([&](int row_block, int begin, int end) {
            const int wanted = (row_block * consumers) + consumer;
            const int tile = min(wanted, list.query_tiles - 1);
            const int row = (tile * left_rows) + own_row();
            const float scales[2] = {list.facts[row].scale, list.facts[row + 8].scale};
            Fragment queries[2 * steps];
            if (!wide) {
                load_queries<steps>(list, tile, 0, queries);
            }
            for (int segment = begin; segment < end; ++segment) {
                Table tables[2];
                tables[0].clear();
                tables[1].clear();
                const int places = list.length_of(segment) / groups_per_segment;
#pragma unroll 1
                for (int place = 0; place < places; place += right_rows / groups_per_segment) {
#pragma unroll 1
                    for (int chunk = 0; chunk < chunks; ++chunk) {
                        if (chunk > 0) {
                            ring.release();
                            ring.advance();
                        }
                        if (wide) {
                            load_queries<steps>(list, tile, chunk, queries);
                        }
                        ring.await_filled();
                        if (!wide) {
                            await_turn(consumer);
                        }
                        begin_products(sums);
#pragma unroll
                        for (int i = 0; i < 2 * steps; ++i) {
                            multiply<Type::float16>(sums, queries[i],
                                                    ring.address() + (2 * i * slab_bytes),
                                                    i > 0 || chunk > 0);
                        }
                        if (!wide) {
                            pass_turn(consumer);
                        }
                        end_products(sums);
                    }
                    reduce(
                        sums,
                        reinterpret_cast<const float2*>(ring.data() + tile_bytes) + (lane_id() % 4),
                        scales, place, tables);
                    ring.release_after_loads();
                    ring.advance();
                }
                if (wanted == tile) {
                    list.store(row, segment, lane_id() % 4, tables[0].top());
                    list.store(row + 8, segment, lane_id() % 4, tables[1].top());
                }
            }
        });
        if (!wide && consumer == 0) {
            await_turn(consumer);
        }
    };
    divide_labour<32, 160>(produce, consume);
#endif
}

void run(cuda::CudaDevice& device, Shortlist list) {
    const std::array narrow{shortlist<1, false>, shortlist<2, false>, shortlist<3, false>,
                            shortlist<4, false>};
    const auto wide = list.steps == 3 ? shortlist<3, true> : shortlist<4, true>;
    const Size tasks = list.cut(device, consumers * left_rows);
    device.launch(
        "shortlist", list.chunks > 1 ? wide : narrow.at(list.steps - 1),
        cuda::Shape::resident_blocks(tasks, threads, ring_bytes(stages, stage_bytes(list.steps))),
        list);
}

}  // namespace

Scorer scorer_for_hopper() { return {{6, 0}, {7, 0}, run}; }

}  // namespace anysize::dense::mining::gpu
