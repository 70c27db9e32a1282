// From shortlists to exact answers, a warp to a query.
//
// Any k groups' best scores, less their margins, bound the k-th best from below. A group whose best
// could reach that bound has it rechecked; one whose second could is rechecked whole.
#pragma once

#include "dense/cuda/round_rows.cuh"

namespace anysize::dense::mining::gpu {

inline constexpr int lanes_per_key = 8;

/// Every lane of a warp calls it, and each set of `lanes_per_key` gets the sum of its own terms.
struct SumOverLanes {
    int count;

    template <class Term>
    ANYSIZE_HOST_DEVICE double operator()([[maybe_unused]] const Term& term) const {
        double sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 16
        for (int i = lane_id() % lanes_per_key; i < count; i += lanes_per_key) {
            sum += term(i);
        }
        sum = cuda::warp_sum(sum, lanes_per_key);
#endif
        return sum;
    }
};

template <class T>
struct Recheck {
    const T* queries;
    const T* references;
    const QueryFacts* facts;
    const Segment* segments;
    const TopTwo* groups;
    double* keys;
    Size* indices;
    Size first_index;
    Size k;
    int query_count;
    int reference_count;
    int group_count;
    int features;
    int steps;
    bool fresh;

    [[nodiscard]] __device__ float margin(const QueryFacts& query, int group) const {
        return segments[group / groups_per_segment].margin(query, steps);
    }

    /// Each set of `lanes_per_key` lanes gets the key of its own pair. A reference past the end
    /// gives a key that means nothing.
    template <Metric metric>
    [[nodiscard]] __device__ double exact_key(Size row, int reference) const {
        return key_of<metric>(queries + (row * features), references + (Size{reference} * features),
                              SumOverLanes{reference < reference_count ? features : 0});
    }
};

__device__ inline int reference_at(int group, int place) {
    constexpr int groups = groups_per_segment;
    return (group / groups * static_cast<int>(references_per_segment)) +
           reference_in_segment(group % groups, place);
}

__device__ inline int best_reference(int group, const TopTwo& top) {
    return reference_at(group, static_cast<int>(__float_as_uint(top.best) & place_mask));
}

/// One query's sorted list in global memory, kept by a whole warp.
class BestList {
public:
    __device__ BestList(double* keys, Size* indices, Size k, bool fresh)
        : keys_(keys), indices_(indices), k_(k) {
        for (Size i = lane_id(); fresh && i < k; i += warp_size) {
            keys[i] = worst_key_;
            indices[i] = worst_index_;
        }
        __syncwarp();
        if (!fresh) {
            read_worst();
        }
    }

    [[nodiscard]] __device__ bool admits(double key, Size index) const {
        return comes_before(key, index, worst_key_, worst_index_);
    }

    /// Every lane passes the same entry, which the list admits.
    __device__ void insert(double key, Size index) {
        for (Size i = k_ - 1 - lane_id();; i -= warp_size) {
            const bool yields = i >= 0 && comes_before(key, index, keys_[i], indices_[i]);
            const bool shifts =
                yields && i > 0 && comes_before(key, index, keys_[i - 1], indices_[i - 1]);
            const double new_key = shifts ? keys_[i - 1] : key;
            const Size new_index = shifts ? indices_[i - 1] : index;
            __syncwarp();
            if (yields) {
                keys_[i] = new_key;
                indices_[i] = new_index;
            }
            __syncwarp();
            if (!__all_sync(all_lanes, shifts)) {
                break;
            }
        }
        read_worst();
    }

private:
    __device__ void read_worst() {
        worst_key_ = keys_[k_ - 1];
        worst_index_ = indices_[k_ - 1];
    }

    double* keys_;
    Size* indices_;
    Size k_;
    double worst_key_ = std::numeric_limits<double>::infinity();
    Size worst_index_ = 0;
};

/// A number that at least k of the `count` values `lowest(g)` reach, or below all if there is none.
template <class Lowest>
__device__ float kth_bound(Size k, int count, const Lowest& lowest) {
    constexpr float below_all = -std::numeric_limits<float>::infinity();
    if (k > count) {
        return below_all;
    }
    if (k <= warp_size / 2) {  // the k-th of the lanes' own best is nearly as high
        float own = below_all;
        for (int g = lane_id(); g < count; g += warp_size) {
            own = fmaxf(own, lowest(g));
        }
        float bound = cuda::warp_max(own);
        for (int rank = 1; rank < k; ++rank) {
            const int holder = __ffs(static_cast<int>(__ballot_sync(all_lanes, own == bound))) - 1;
            own = lane_id() == holder ? below_all : own;
            bound = cuda::warp_max(own);
        }
        return bound;
    }
    // Bisects the floats in their order, a bit at a time.
    const auto to_float = [](unsigned order) {
        return __uint_as_float(order >> 31 != 0 ? order & 0x7FFFFFFFU : ~order);
    };
    unsigned order = 0;
    for (unsigned bit = 1U << 31; bit != 0; bit /= 2) {
        int reaching = 0;
        for (int g = lane_id(); g < count; g += warp_size) {
            reaching += lowest(g) >= to_float(order | bit) ? 1 : 0;
        }
        order |= cuda::warp_sum(reaching) >= k ? bit : 0;
    }
    return fmaxf(to_float(order), below_all);
}

template <class T, Metric metric>
__global__ void recheck(Recheck<T> work) {
    constexpr int keys_at_once = warp_size / lanes_per_key;
    const int own_key = lane_id() / lanes_per_key;
    for (Size row = cuda::thread_in_grid() / warp_size; row < work.query_count;
         row += cuda::threads_in_grid() / warp_size) {
        const TopTwo* groups = work.groups + (row * work.group_count);
        const QueryFacts facts = work.facts[row];
        BestList list(work.keys + (row * work.k), work.indices + (row * work.k), work.k,
                      work.fresh);

        // Each set of lanes offers one reference, or none if that is past the end.
        const auto offer = [&](int reference) {
            const bool exists = reference < work.reference_count;
            const double key = work.template exact_key<metric>(row, reference);
            const bool leads = exists && lane_id() % lanes_per_key == 0;
            for (unsigned waiting = __ballot_sync(
                     all_lanes, leads && list.admits(key, work.first_index + reference));
                 waiting != 0; waiting &= waiting - 1) {
                const int lane = __ffs(static_cast<int>(waiting)) - 1;
                const double its_key = __shfl_sync(all_lanes, key, lane);
                const Size its_index = work.first_index + __shfl_sync(all_lanes, reference, lane);
                if (list.admits(its_key, its_index)) {
                    list.insert(its_key, its_index);
                }
            }
        };

        const auto margin = [&](int g) { return work.margin(facts, g); };
        const float bound =
            kth_bound(work.k, work.group_count, [&](int g) { return groups[g].best - margin(g); });
        for (int first = 0; first < work.group_count; first += warp_size) {
            const int g = min(first + lane_id(), work.group_count - 1);
            const TopTwo top = groups[g];
            const float least = bound - margin(g);
            const bool is_own = first + lane_id() < work.group_count;
            const bool whole = is_own && top.second >= least;
            const int best = best_reference(g, top);

            for (unsigned waiting = __ballot_sync(all_lanes, is_own && !whole && top.best >= least);
                 waiting != 0;) {
                int lane = 0;
                for (int turn = 0; turn < keys_at_once; ++turn, waiting &= waiting - 1) {
                    lane = turn == own_key ? __ffs(static_cast<int>(waiting)) - 1 : lane;
                }
                const int reference = __shfl_sync(all_lanes, best, max(lane, 0));
                offer(lane >= 0 ? reference : work.reference_count);
            }
            for (unsigned waiting = __ballot_sync(all_lanes, whole); waiting != 0;
                 waiting &= waiting - 1) {
                const int group = first + __ffs(static_cast<int>(waiting)) - 1;
                for (int place = 0; place < references_per_group &&
                                    reference_at(group, place) < work.reference_count;
                     place += keys_at_once) {
                    offer(reference_at(group, place + own_key));
                }
            }
        }
    }
}

/// The same for k = 1 among few groups, as in k-means, where a few lanes are enough for a query.
template <class T, Metric metric>
__global__ void recheck_nearest(Recheck<T> work) {
    const int own = lane_id() % lanes_per_key;
    const int first_lane = lane_id() - own;
    for (Size slot = cuda::thread_in_grid() / lanes_per_key;
         slot - (lane_id() / lanes_per_key) < work.query_count;
         slot += cuda::threads_in_grid() / lanes_per_key) {
        const Size row = min(slot, Size{work.query_count - 1});
        const TopTwo* groups = work.groups + (row * work.group_count);
        const QueryFacts facts = work.facts[row];
        double best_key = work.fresh ? std::numeric_limits<double>::infinity() : work.keys[row];
        Size best_index = work.fresh ? 0 : work.indices[row];
        float bound = no_score;
        for (int g = own; g < work.group_count; g += lanes_per_key) {
            bound = fmaxf(bound, groups[g].best - work.margin(facts, g));
        }
        bound = cuda::warp_max(bound, lanes_per_key);

        // Each lane finds its next group that could win, and the lanes of a query take turns.
        for (int g = own, place = 0;;) {
            while (g < work.group_count && !(groups[g].best >= bound - work.margin(facts, g))) {
                g += lanes_per_key;
            }
            const unsigned waiting = __ballot_sync(all_lanes, g < work.group_count);
            if (waiting == 0) {
                break;
            }
            const int turn =
                __ffs(static_cast<int>((waiting >> first_lane) & ((1U << lanes_per_key) - 1))) - 1;
            int reference = work.reference_count;
            if (own == turn) {
                const bool whole = groups[g].second >= bound - work.margin(facts, g);
                reference = whole ? reference_at(g, place) : best_reference(g, groups[g]);
                place = whole && reference < work.reference_count
                            ? (place + 1) % references_per_group
                            : 0;
                g += place == 0 ? lanes_per_key : 0;
            }
            reference = __shfl_sync(all_lanes, reference, first_lane + max(turn, 0));
            const double key = work.template exact_key<metric>(row, reference);
            if (reference < work.reference_count &&
                comes_before(key, work.first_index + reference, best_key, best_index)) {
                best_key = key;
                best_index = work.first_index + reference;
            }
        }
        if (own == 0 && slot == row) {
            work.keys[row] = best_key;
            work.indices[row] = best_index;
        }
    }
}

}  // namespace anysize::dense::mining::gpu
