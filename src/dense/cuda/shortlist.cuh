// Scores of every query against every reference on tensor cores, reduced as they appear.
//
// Rows are centred, scaled and rounded to float16, and stored as the fragments that `mma` takes, so
// a warp loads them straight into registers and needs neither shared memory nor barriers. A lane
// sees a quarter of each segment of references, its group, and keeps only the group's two best
// scores, the best with its place in the low bits. No matrix of scores is ever stored.
#pragma once

#include <cfloat>

#include "dense/mining/searcher.hpp"
#include "runtime/cuda/warp.cuh"
#include "runtime/scalars.hpp"

namespace anysize::dense::mining::gpu {

using cuda::all_lanes;
using cuda::lane_id;
using cuda::warp_size;

inline constexpr int shortlist_threads = 128;
inline constexpr int references_per_group = references_per_segment / groups_per_segment;
inline constexpr unsigned place_mask = references_per_group - 1;
inline constexpr float no_score = -FLT_MAX / 4;
/// Query fragments for this many steps of 32 features stay in registers.
inline constexpr int resident_steps = 4;

struct alignas(16) QueryFacts {
    float scale;   ///< What its row was multiplied by, over what the references were.
    float length;  ///< Of the row as scaled, and of the error of rounding it.
    float error;
    float unused;
};

struct alignas(8) TopTwo {
    float best;
    float second;

    __device__ void add(float x, float y, unsigned place) {
        x = __uint_as_float((__float_as_uint(x) & ~place_mask) | place);
        y = __uint_as_float((__float_as_uint(y) & ~place_mask) | (place + 1));
        const float high = fmaxf(x, y);
        second = fmaxf(fmaxf(second, fminf(x, y)), fminf(best, high));
        best = fmaxf(best, high);
    }
};

/// The reference at `place` in one of a segment's groups, counted from the segment's start.
__device__ inline int reference_in_segment(int group, int place) {
    return (place / 2 * static_cast<int>(rows_per_fragment)) + (2 * group) + (place % 2);
}

/// Fragment (r / 8, f / 32) holds row r's features f to f + 7 in lane 4 (r % 8) + f % 32 / 8. Both
/// sides use the same order of features, which is all that a dot product needs.
__device__ inline Size fragment_index(Size row, int feature, int steps) {
    const Size fragment = (row / rows_per_fragment * steps) + (feature / features_per_fragment);
    return (fragment * warp_size) + (row % rows_per_fragment * 4) +
           (feature % features_per_fragment / 8);
}

struct Shortlist {
    const uint4* queries;
    const QueryFacts* facts;
    const uint4* references;
    const float* biases;
    TopTwo* groups;  ///< For each query, its groups in order.
    int query_tiles;
    int padded_references;
    int segments;
    int segments_per_task;
    int steps;
};

/// sums += a · b for 16 queries, 8 references and 16 features. Where there are no tensor cores,
/// lanes trade their parts of the same fragments.
template <bool tensor_cores>
__device__ __forceinline__ void multiply_add(float (&sums)[4], unsigned upper_0, unsigned lower_0,
                                             unsigned upper_1, unsigned lower_1, unsigned b_0,
                                             unsigned b_1) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (tensor_cores) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
            "{%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(upper_0), "r"(lower_0), "r"(upper_1), "r"(lower_1), "r"(b_0), "r"(b_1));
        return;
    }
#endif
    const auto dot = [](unsigned x, unsigned y, float sum) {
        Half halves[4];
        halves[0].bits = x & 0xFFFF;
        halves[1].bits = x >> 16;
        halves[2].bits = y & 0xFFFF;
        halves[3].bits = y >> 16;
        return fmaf(float(halves[0]), float(halves[2]),
                    fmaf(float(halves[1]), float(halves[3]), sum));
    };
#pragma unroll 1
    for (int part = 0; part < 4; ++part) {
        const int query_lane = (lane_id() & ~3) + part;
        const unsigned a[4] = {__shfl_sync(all_lanes, upper_0, query_lane),
                               __shfl_sync(all_lanes, upper_1, query_lane),
                               __shfl_sync(all_lanes, lower_0, query_lane),
                               __shfl_sync(all_lanes, lower_1, query_lane)};
#pragma unroll
        for (int column = 0; column < 2; ++column) {
            const int reference_lane = (((2 * (lane_id() % 4)) + column) * 4) + part;
            const unsigned first = __shfl_sync(all_lanes, b_0, reference_lane);
            const unsigned second = __shfl_sync(all_lanes, b_1, reference_lane);
            sums[column] = dot(a[0], first, dot(a[1], second, sums[column]));
            sums[2 + column] = dot(a[2], first, dot(a[3], second, sums[2 + column]));
        }
    }
}

/// One warp's 64 queries, as 8 fragments of 8 rows. A lane has one row of each.
template <bool tensor_cores>
class WarpScores {
public:
    static constexpr int fragments = queries_per_warp / rows_per_fragment;
    using Sums = float[fragments / 2][4];

    __device__ WarpScores(const Shortlist& list, int tile)
        : list_(list), first_row_((Size{tile} * queries_per_warp) + (lane_id() / 4)) {
#pragma unroll
        for (int f = 0; f < fragments; ++f) {
            scales_[f] = list.facts[first_row_ + (f * rows_per_fragment)].scale;
            tops_[f] = {no_score, no_score};
        }
    }

    __device__ void load_queries(uint4 (&a)[fragments], int step) const {
#pragma unroll
        for (int f = 0; f < fragments; ++f) {
            a[f] = list_.queries[(((first_row_ / rows_per_fragment + f) * list_.steps + step) *
                                  warp_size) +
                                 lane_id()];
        }
    }

    [[nodiscard]] __device__ uint4 load_references(int first, int step) const {
        return __ldg(list_.references +
                     ((Size{first} / rows_per_fragment * list_.steps + step) * warp_size) +
                     lane_id());
    }

    [[nodiscard]] __device__ float2 load_biases(int first) const {
        return __ldg(reinterpret_cast<const float2*>(list_.biases + first) + (lane_id() % 4));
    }

    __device__ __forceinline__ void start(Sums& sums, float2 bias) const {
#pragma unroll
        for (int f = 0; f < fragments; ++f) {
            sums[f / 2][2 * (f % 2)] = bias.x * scales_[f];
            sums[f / 2][(2 * (f % 2)) + 1] = bias.y * scales_[f];
        }
    }

    static __device__ __forceinline__ void add(Sums& sums, const uint4 (&a)[fragments], uint4 b) {
#pragma unroll
        for (int f = 0; f < fragments; f += 2) {
            multiply_add<tensor_cores>(sums[f / 2], a[f].x, a[f + 1].x, a[f].y, a[f + 1].y, b.x,
                                       b.y);
        }
#pragma unroll
        for (int f = 0; f < fragments; f += 2) {
            multiply_add<tensor_cores>(sums[f / 2], a[f].z, a[f + 1].z, a[f].w, a[f + 1].w, b.z,
                                       b.w);
        }
    }

    /// Takes in the scores of the 8 references from `first`.
    __device__ __forceinline__ void reduce(const Sums& sums, int first) {
        const unsigned place =
            static_cast<unsigned>(first) % references_per_segment / groups_per_segment;
#pragma unroll
        for (int f = 0; f < fragments; ++f) {
            tops_[f].add(sums[f / 2][2 * (f % 2)], sums[f / 2][(2 * (f % 2)) + 1], place);
        }
    }

    __device__ void end_segment(int segment) {
#pragma unroll
        for (int f = 0; f < fragments; ++f) {
            const Size row = first_row_ + (f * rows_per_fragment);
            list_
                .groups[((row * list_.segments + segment) * groups_per_segment) + (lane_id() % 4)] =
                tops_[f];
            tops_[f] = {no_score, no_score};
        }
    }

private:
    const Shortlist& list_;
    Size first_row_;
    float scales_[fragments];
    TopTwo tops_[fragments];
};

/// Calls `score(scores, begin, end)` with each warp's queries and range of segments. The warps of a
/// block take the same references, which they then share through the L1 cache.
template <bool tensor_cores, class Score>
__device__ __forceinline__ void for_each_task(const Shortlist& list, const Score& score) {
    constexpr int warps = shortlist_threads / warp_size;
    const int row_blocks = (list.query_tiles + warps - 1) / warps;
    const int ranges = (list.segments + list.segments_per_task - 1) / list.segments_per_task;
    for (Size task = blockIdx.x; task < Size{row_blocks} * ranges; task += gridDim.x) {
        const int tile = (static_cast<int>(task % row_blocks) * warps) + cuda::warp_in_block();
        const int begin = static_cast<int>(task / row_blocks) * list.segments_per_task;
        if (tile < list.query_tiles) {
            WarpScores<tensor_cores> scores(list, tile);
            score(scores, begin, min(list.segments, begin + list.segments_per_task));
        }
    }
}

/// For at most 128 features: the queries stay in registers while the references stream past.
template <int steps>
__global__ void __launch_bounds__(shortlist_threads, 2) shortlist_narrow(Shortlist list) {
    for_each_task<true>(list, [&](WarpScores<true>& scores, int begin, int end) {
        uint4 a[steps][WarpScores<true>::fragments];
        uint4 b[steps];
        const int last = list.padded_references - static_cast<int>(rows_per_fragment);
        int first = begin * static_cast<int>(references_per_segment);
#pragma unroll
        for (int step = 0; step < steps; ++step) {
            scores.load_queries(a[step], step);
            b[step] = scores.load_references(first, step);
        }
        float2 bias = scores.load_biases(first);
        for (int segment = begin; segment < end; ++segment) {
            const int stop =
                min(list.padded_references, first + static_cast<int>(references_per_segment));
#pragma unroll 2
            for (; first < stop; first += rows_per_fragment) {
                // Each register is loaded again as soon as it has been used.
                const int next = min(first + static_cast<int>(rows_per_fragment), last);
                WarpScores<true>::Sums sums;
                scores.start(sums, bias);
                bias = scores.load_biases(next);
#pragma unroll
                for (int step = 0; step < steps; ++step) {
                    scores.add(sums, a[step], b[step]);
                    b[step] = scores.load_references(next, step);
                }
                scores.reduce(sums, first);
            }
            scores.end_segment(segment);
        }
    });
}

/// For any number of features: the queries are loaded again for every 32 references.
template <bool tensor_cores>
__global__ void __launch_bounds__(shortlist_threads, 2) shortlist_wide(Shortlist list) {
    using Scores = WarpScores<tensor_cores>;
    constexpr int columns = 4;
    constexpr int width = rows_per_fragment;
    for_each_task<tensor_cores>(list, [&](Scores& scores, int begin, int end) {
        int first = begin * static_cast<int>(references_per_segment);
        for (int segment = begin; segment < end; ++segment) {
            const int stop =
                min(list.padded_references, first + static_cast<int>(references_per_segment));
            for (; first < stop; first += columns * width) {
                typename Scores::Sums sums[columns];
#pragma unroll
                for (int c = 0; c < columns; ++c) {
                    scores.start(sums[c], scores.load_biases(first + (c * width)));
                }
#pragma unroll(tensor_cores ? 2 : 1)
                for (int step = 0; step < list.steps; ++step) {
                    uint4 a[Scores::fragments];
                    scores.load_queries(a, step);
#pragma unroll
                    for (int c = 0; c < columns; ++c) {
                        scores.add(sums[c], a, scores.load_references(first + (c * width), step));
                    }
                }
#pragma unroll
                for (int c = 0; c < columns; ++c) {
                    scores.reduce(sums[c], first + (c * width));
                }
            }
            scores.end_segment(segment);
        }
    });
}

}  // namespace anysize::dense::mining::gpu
