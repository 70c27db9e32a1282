// The kernels of transforms and distances that are functions of one index. See algebra/kernels.hpp.
#pragma once

#include "dense/algebra/kernels.hpp"

namespace anysize::dense::algebra {

/// Calls `f<T>()` for the type in which products are summed: a value type, or for int64 its
/// unsigned twin, which wraps as NumPy's integers do.
template <class F>
void with_product_type(Type type, const F& f) {
    if (type == Type::int64) {
        f.template operator()<std::uint64_t>();
    } else {
        with_value<Complex>(type, f);
    }
}

struct Scale {
    Matrix a;  ///< One real row.
    double factor;

    ANYSIZE_HOST_DEVICE void operator()(Size index) const {
        if (a.type == Type::float32) {
            a.at<float>(0, index) *= static_cast<float>(factor);
        } else {
            a.at<double>(0, index) *= factor;
        }
    }
};

struct DropImaginary {
    Matrix a;

    ANYSIZE_HOST_DEVICE void operator()(Size index) const {
        const auto [i, j] = a.position(index);
        a.set(i, j, Number(a.get(i, j).real));
    }
};

/// Scales each row to the length 1, and subtracts `origin` before it is rounded, so that rows at
/// small angles to that keep their differences. A row of zeros becomes NaN.
struct NormaliseRows {
    Matrix a;
    Matrix origin;  ///< One row, or none. Elements that are NaN count as 0.

    ANYSIZE_HOST_DEVICE void operator()(Size i) const {
        double largest = 0;
        for (Size j = 0; j < a.cols; ++j) {
            largest = std::fmax(largest, std::abs(a.get(i, j).real));
        }
        // A power of two, which keeps the squares from overflowing and from underflowing.
        const double lift = largest > 1 ? 0x1p-600 : 0x1p600;
        const double scale = largest > 0x1p300 || largest < 0x1p-300 ? lift : 1;
        double squares = 0;
        for (Size j = 0; j < a.cols; ++j) {
            const double value = a.get(i, j).real * scale;
            squares += value * value;
        }
        const double factor = 1 / std::sqrt(squares);
        for (Size j = 0; j < a.cols; ++j) {
            const double shift = origin.rows > 0 ? origin.get(0, j).real : 0;
            a.set(i, j,
                  Number((a.get(i, j).real * scale * factor) - (std::isnan(shift) ? 0 : shift)));
        }
    }
};

/// The packed elementwise product of two strided tensors. An index stands for `run` elements.
template <class T>
struct MultiplyElements {
    const T* x;
    const T* y;
    T* product;
    Layout<2> layout;
    Size count;
    Size run;

    ANYSIZE_HOST_DEVICE void operator()(Size index) const {
        const int last = layout.rank - 1;
        const Size end = std::min(count, (index + 1) * run);
        for (Size i = index * run; i < end;) {
            Size at[2];
            layout.locate(i, at);
            const Size width = layout.shape[last];
            const Size length = run == 1 ? 1 : std::min(end - i, width - (i % width));
            for (Size j = 0; j < length; ++j, ++i) {
                product[i] = x[at[0] + (j * layout.strides[0][last])] *
                             y[at[1] + (j * layout.strides[1][last])];
            }
        }
    }
};

/// Adds a box of taps' share to a box of a convolution. All three are packed and have three axes.
/// An index stands for `run` outputs of one row.
template <class T>
struct ConvolveBox {
    const T* signal;
    const T* taps;
    T* sums;
    Size signal_shape[3];
    Size taps_shape[3];
    Size sums_shape[3];
    Size shift[3];  ///< Output o meets tap t at the signal's o + shift - t.
    Size run;

    ANYSIZE_HOST_DEVICE void operator()(Size index) const {
        const Size runs = ceil_div(sums_shape[2], run);
        const Size row = index / runs;
        const Size begin = index % runs * run;
        const Size end = std::min(begin + run, sums_shape[2]);
        const Size z = (row / sums_shape[1]) + shift[0];
        const Size y = (row % sums_shape[1]) + shift[1];
        for (Size u = first_tap(0, z); u < end_tap(0, z); ++u) {
            for (Size v = first_tap(1, y); v < end_tap(1, y); ++v) {
                add_row(signal + ((((z - u) * signal_shape[1]) + y - v) * signal_shape[2]),
                        taps + (((u * taps_shape[1]) + v) * taps_shape[2]),
                        sums + (row * sums_shape[2]), begin, end);
            }
        }
    }

    [[nodiscard]] ANYSIZE_HOST_DEVICE Size first_tap(int axis, Size at) const {
        return std::max<Size>(at - signal_shape[axis] + 1, 0);
    }

    [[nodiscard]] ANYSIZE_HOST_DEVICE Size end_tap(int axis, Size at) const {
        return std::min(at + 1, taps_shape[axis]);
    }

    ANYSIZE_HOST_DEVICE void add_row(const T* __restrict line, const T* __restrict weights,
                                     T* __restrict to, Size begin, Size end) const {
        if (end - begin == 1) {
            const Size x = begin + shift[2];
            T sum(0);
            for (Size w = first_tap(2, x); w < end_tap(2, x); ++w) {
                sum += weights[w] * line[x - w];
            }
            to[begin] += sum;
            return;
        }
        for (Size w = first_tap(2, begin + shift[2]); w < end_tap(2, end - 1 + shift[2]); ++w) {
            const Size offset = shift[2] - w;
            const Size last = std::min(end, signal_shape[2] - offset);
            for (Size x = std::max(begin, -offset); x < last; ++x) {
                to[x] += weights[w] * line[x + offset];
            }
        }
    }
};

/// Elements for each index: one for a GPU's thread, and for a CPU's enough to vectorise.
inline Size run_for(const Device& device) { return device.slot().is_gpu() ? 1 : 1024; }

}  // namespace anysize::dense::algebra
