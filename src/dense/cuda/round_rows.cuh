// Rows to float16 fragments, with the measured errors that make a shortlist certain.
//
// A score is wrong by at most |δx| |ĉ| + |x| |δc| from rounding the rows, where δ is what rounding
// changed, plus what summing and the place bits lose. Each segment of references has its own
// bounds, so that an outlier loosens only those.
#pragma once

#include "dense/cuda/shortlist.cuh"
#include "dense/mining/keys.hpp"

namespace anysize::dense::mining::gpu {

/// Lanes that share a row. Each takes 8 features at a time, which is its part of a fragment.
inline constexpr int lanes_per_row = 16;
inline constexpr int features_per_lane = 8;

/// Padding must score far below any reference, however small a query's scale.
inline constexpr float padding_bias = -1e37F;
inline constexpr double largest_half = 65000;
inline constexpr float least_query_scale = 0x1p-60F;
/// Covers rows so much smaller than the largest that their lengths or their scores underflow.
inline constexpr float least_margin = 0x1p-28F;

/// The largest length of a scaled reference, of its rounding error, and size of its bias.
struct alignas(16) Segment {
    float length;
    float error;
    float bias;
    float unused;

    /// No score of this query in the segment is further than this from the truth.
    [[nodiscard]] __device__ float margin(const QueryFacts& query, int steps) const {
        const float lost =
            0x1p-15F + (static_cast<float>((steps * features_per_fragment) + 16) * 0x1p-23F);
        return least_margin + (1.01F * ((query.error * (length + error)) + (query.length * error) +
                                        (lost * ((query.length * length) + (query.scale * bias)))));
    }
};
static_assert(sizeof(Segment) == floats_per_fact * sizeof(float));

struct Findings {
    BadRows bad;
    double largest;  ///< Centred feature of any reference in the block.
};
static_assert(sizeof(Findings) == findings_bytes);

template <class T>
struct Rows {
    const T* values;
    const T* centre;
    Size count;
    Size padded_count;
    int features;
    int steps;
    Metric metric;
    Size first_row;
    Size* first_bad;
};

/// The power of two that brings `largest` near the top of float16's range.
template <class T>
__device__ double scale_for(double largest) {
    constexpr int top_exponent = 13;
    return scalbn(
        1.0, top_exponent - ilogb(fmin(fmax(largest, sizeof(T) == 4 ? 1e-30 : 1e-140), 1e300)));
}

/// One row as seen by its lanes. Rows past the end, and bad ones, are all zeros. With `unit`, it
/// is first scaled to the length 1.
template <class T, bool unit>
class RowReader {
public:
    __device__ RowReader(const Rows<T>& rows, Size row)
        : rows_(rows), row_(row), present_(row < rows.count) {
        T squares = 0;
        for_each_feature([&](int feature) { squares += raw(feature) * raw(feature); });
        squares = cuda::warp_sum(squares, lanes_per_row);
        if (!is_usable(squares)) {
            atomicMin(reinterpret_cast<unsigned long long*>(rows.first_bad), rows.first_row + row);
            present_ = false;
        }
        if constexpr (unit) {
            scale_ = UnitScale::of<T>([&](double lift) {
                double sum = 0;
                for_each_feature([&](int feature) { sum += squared(raw(feature) * lift); });
                return cuda::warp_sum(sum, lanes_per_row);
            });
        }
    }

    [[nodiscard]] __device__ T largest() const {
        T most = own_axis();
        for_each_feature([&](int feature) { most = fmax(most, fabs(centred(feature))); });
        return cuda::warp_max(most, lanes_per_row);
    }

    [[nodiscard]] __device__ double bias() const {
        double sum = 0;
        for_each_feature([&](int feature) {
            const double centre = rows_.centre[feature];
            const double offset = in_full(feature) - centre;
            sum += rows_.metric == Metric::inner_product ? centre * offset : -squared(offset) / 2;
        });
        return cuda::warp_sum(sum, lanes_per_row) - (own_axis() / 2);
    }

    /// Stores the scaled row, and returns its length and that of its error.
    template <bool is_query>
    __device__ float2 round_into(uint4* fragments, T scale) const {
        const int padded_features = rows_.steps * static_cast<int>(features_per_fragment);
        float length = 0;
        float error = 0;
        for (int first = own_feature(); first - own_feature() < padded_features;
             first += lanes_per_row * features_per_lane) {
            unsigned words[features_per_lane / 2] = {};
#pragma unroll
            for (int i = 0; i < features_per_lane; ++i) {
                const auto value = static_cast<float>(
                    present_ && first + i < rows_.features ? centred(first + i) * scale : 0);
                const Half rounded(value);
                length += value * value;
                error += (value - float(rounded)) * (value - float(rounded));
                words[i / 2] |= unsigned{rounded.bits} << (16 * (i % 2));
            }
            uint4 packed{words[0], words[1], words[2], words[3]};
            if constexpr (is_query) {
                const bool odd = row_ % 2 != 0;
                const unsigned x =
                    __shfl_xor_sync(all_lanes, odd ? words[0] : words[2], lanes_per_row);
                const unsigned y =
                    __shfl_xor_sync(all_lanes, odd ? words[1] : words[3], lanes_per_row);
                packed = odd ? uint4{x, words[2], y, words[3]} : uint4{words[0], x, words[1], y};
            }
            if (row_ < rows_.padded_count && first < padded_features) {
                fragments[is_query ? query_fragment_index(row_, first, rows_.steps)
                                   : fragment_index(row_, first, rows_.steps)] = packed;
            }
        }
        return {sqrtf(cuda::warp_sum(length, lanes_per_row)),
                sqrtf(cuda::warp_sum(error, lanes_per_row))};
    }

private:
    static __device__ int own_feature() { return lane_id() % lanes_per_row * features_per_lane; }

    template <class Visit>
    __device__ void for_each_feature(const Visit& visit) const {
#pragma unroll 4
        for (int feature = lane_id() % lanes_per_row; present_ && feature < rows_.features;
             feature += lanes_per_row) {
            visit(feature);
        }
    }

    [[nodiscard]] __device__ T raw(int feature) const {
        return rows_.values[(row_ * rows_.features) + feature];
    }
    [[nodiscard]] __device__ double in_full(int feature) const {
        return unit ? scale_(raw(feature)) : raw(feature);
    }
    [[nodiscard]] __device__ T centred(int feature) const {
        if constexpr (unit) {
            return static_cast<T>(in_full(feature) - rows_.centre[feature]);
        } else {
            return raw(feature) - rows_.centre[feature];
        }
    }

    /// The coordinate along the axis that a row of zeros has to itself.
    [[nodiscard]] __device__ T own_axis() const {
        return unit && present_ && scale_.is_of_zeros() ? 1 : 0;
    }

    const Rows<T>& rows_;
    Size row_;
    bool present_;
    UnitScale scale_;
};

/// Calls `visit(row, reader, leads)` on whole warps. One lane of each row leads.
template <bool unit, class T, class Visit>
__device__ void for_each_row(const Rows<T>& rows, const Visit& visit) {
    for (Size row = cuda::thread_in_grid() / lanes_per_row;
         row - (lane_id() / lanes_per_row) < rows.padded_count;
         row += cuda::threads_in_grid() / lanes_per_row) {
        visit(row, RowReader<T, unit>(rows, row),
              lane_id() % lanes_per_row == 0 && row < rows.padded_count);
    }
}

/// For numbers that are not negative, whose bits rise with them.
template <class Bits, class T>
__device__ void raise_to(T* most, T value) {
    static_assert(sizeof(Bits) == sizeof(T));
    Bits bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (value > *most) {
        atomicMax(reinterpret_cast<Bits*>(most), bits);
    }
}

template <class T, bool unit>
__global__ void measure_references(Rows<T> rows, Findings* findings) {
    for_each_row<unit>(rows, [&](Size /*row*/, const RowReader<T, unit>& reader, bool leads) {
        if (const double largest = reader.largest(); leads) {
            raise_to<unsigned long long>(&findings->largest, largest);
        }
    });
}

template <class T, bool unit>
__global__ void round_references(Rows<T> rows, const Findings* findings, Segment* segments,
                                 uint4* fragments, float* biases) {
    const double scale = scale_for<T>(findings->largest);
    for_each_row<unit>(rows, [&](Size row, const RowReader<T, unit>& reader, bool leads) {
        const float2 lengths = reader.template round_into<false>(fragments, static_cast<T>(scale));
        const auto bias = static_cast<float>(reader.bias() * scale * scale);
        if (leads) {
            Segment& segment = segments[row / references_per_segment];
            biases[row] = row < rows.count ? bias : padding_bias;
            raise_to<unsigned>(&segment.length, lengths.x);
            raise_to<unsigned>(&segment.error, lengths.y);
            raise_to<unsigned>(&segment.bias, fabsf(bias));
        }
    });
}

/// A query takes the references' scale, unless it lies so far beyond them that it needs a lower.
template <class T, bool unit>
__global__ void round_queries(Rows<T> rows, const Findings* findings, uint4* fragments,
                              QueryFacts* facts) {
    const double common = scale_for<T>(findings->largest);
    const auto limit = static_cast<T>(largest_half / common);
    for_each_row<unit>(rows, [&](Size row, const RowReader<T, unit>& reader, bool leads) {
        const T largest = reader.largest();
        const double scale = largest < limit ? common : scale_for<T>(largest);
        const float2 lengths = reader.template round_into<true>(fragments, static_cast<T>(scale));
        if (leads) {
            const float ratio =
                largest < limit ? 1 : fmaxf(static_cast<float>(scale / common), least_query_scale);
            facts[row] = {ratio, lengths.x, lengths.y, 0};
        }
    });
}

}  // namespace anysize::dense::mining::gpu
