// The arithmetic of pairwise distances, which both back ends share.
#pragma once

#include <cmath>

#include "anysize/dense/distances.hpp"
#include "runtime/complex.hpp"
#include "runtime/device.hpp"

namespace anysize::dense::algebra {

enum class Fold : std::uint8_t { squares, sizes, largest };

/// Takes in one more coordinate. NaN stays.
template <Fold fold, class T>
ANYSIZE_HOST_DEVICE T folded(T so_far, T difference) {
    if constexpr (fold == Fold::squares) {
        return so_far + (difference * difference);
    } else if constexpr (fold == Fold::sizes) {
        return so_far + std::abs(difference);
    } else {
        return std::abs(difference) > so_far || std::isnan(difference) ? std::abs(difference)
                                                                       : so_far;
    }
}

/// Between points of length 1, the cosine distance is half the squared one.
template <class T>
ANYSIZE_HOST_DEVICE T finished(Distance distance, T total) {
    if (distance == Distance::euclidean) {
        return std::sqrt(total);
    }
    return distance == Distance::cosine ? total / 2 : total;
}

/// Packed rows of points, and the packed matrix of their distances.
template <class T>
struct Pairs {
    const T* x;
    const T* y;
    T* distances;
    Size x_count;
    Size y_count;
    Size dimensions;
    Distance distance;
};

/// Calls `f<fold>(pairs)` for three packed tensors of float32 or float64.
template <class F>
void with_pairs(const Tensor& x, const Tensor& y, const Tensor& distances, Distance distance,
                const F& f) {
    const auto typed = [&]<class T>() {
        const Pairs<T> pairs{x.as<T>(),  y.as<T>(),  distances.as<T>(), x.shape[0],
                             y.shape[0], x.shape[1], distance};
        if (distance == Distance::cityblock) {
            f.template operator()<Fold::sizes>(pairs);
        } else if (distance == Distance::chebyshev) {
            f.template operator()<Fold::largest>(pairs);
        } else {
            f.template operator()<Fold::squares>(pairs);
        }
    };
    if (distances.type == Type::float32) {
        typed.template operator()<float>();
    } else {
        typed.template operator()<double>();
    }
}

void measure_on_gpu(Device& device, const Tensor& x, const Tensor& y, const Tensor& distances,
                    Distance distance);

}  // namespace anysize::dense::algebra
