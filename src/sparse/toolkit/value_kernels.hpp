// Kernels whose results have a known size: products with dense operands, and reductions.
#pragma once

#include <limits>

#include "anysize/sparse/toolkit.hpp"
#include "sparse/toolkit/launch.hpp"

namespace anysize::sparse::toolkit {

struct Plus {
    template <class T>
    ANYSIZE_HOST_DEVICE T operator()(T x, T y) const {
        return x += y;
    }
};

/// y = A x, or y += A x, over the entries whose rows of x are at hand. A task is an element of y.
struct ProductElements {
    Rows a;
    Block x;
    Block y;
    bool accumulates;

    template <class V>
    ANYSIZE_HOST_DEVICE void put(Size row, Size column, V sum) const {
        V& result = y.at<V>(row, column);
        result = accumulates ? Plus{}(result, sum) : sum;
    }

    template <class V, class Lanes>
    ANYSIZE_HOST_DEVICE void run(const Lanes& lanes, Size task) const {
        const Size row = task / y.width;
        const Size column = task % y.width;
        V sum{};
        for (Size i = a.begin(row) + lanes.rank, end = a.end(row); i < end; i += lanes.count) {
            if (const Size inner = a.columns[i]; x.has(inner)) {
                sum += a.value<V>(i) * x.at<V>(inner, column);
            }
        }
        sum = lanes.reduce(sum, Plus{});
        if (lanes.rank == 0) {
            put(row, column, sum);
        }
    }
};

/// The same for the CPU, which vectorises along the rows of a contiguous x. A task is a row of y.
struct ProductRows : ProductElements {
    /// Does `Step` columns at a time from `column` on, and gives the first that is left.
    template <Size Step, class V, class Index>
    [[nodiscard]] Size sum_columns(const Index* columns, Size row, Size column) const {
        const Size end = a.end(row);
        for (; column + Step <= y.width; column += Step) {
            const V* first = static_cast<const V*>(x.data) + column;
            V sums[Step] = {};
            for (Size i = a.begin(row); i < end; ++i) {
                if (x.has(columns[i])) {
                    const V* from = first + ((columns[i] - x.first) * x.width);
                    for (Size j = 0; j < Step; ++j) {
                        sums[j] += a.value<V>(i) * from[j];
                    }
                }
            }
            for (Size j = 0; j < Step; ++j) {
                put(row, column + j, sums[j]);
            }
        }
        return column;
    }

    template <class V>
    void run(const OneLane& /*lanes*/, Size row) const {
        constexpr Size register_bytes = 128;
        with_index(a.columns.wide ? Type::int64 : Type::int32, [&]<class Index>() {
            const auto* columns = static_cast<const Index*>(a.columns.data);
            Size column = sum_columns<register_bytes / sizeof(V), V>(columns, row, 0);
            column = sum_columns<4, V>(columns, row, column);
            (void)sum_columns<1, V>(columns, row, column);
        });
    }
};

/// Adds to each entry of C the inner product of its row of x and its column's row of y, if that is
/// at hand. A task is an entry.
struct SampleEntries {
    Rows c;
    Block x;
    Block y;

    template <class V, class Lanes>
    ANYSIZE_HOST_DEVICE void run(const Lanes& lanes, Size entry) const {
        const Size column = c.columns[entry];
        if (!y.has(column)) {
            return;
        }
        const Size row = c.row_of(entry);
        V sum{};
        for (Size i = lanes.rank; i < x.width; i += lanes.count) {
            sum += x.at<V>(row, i) * y.at<V>(column, i);
        }
        sum = lanes.reduce(sum, Plus{});
        if (lanes.rank == 0) {
            c.value<V>(entry) += sum;
        }
    }
};

/// Two numbers as one, in double precision.
struct Reducer {
    Reduction reduction;

    ANYSIZE_HOST_DEVICE static bool is_nan(double x) { return x != x; }
    ANYSIZE_HOST_DEVICE static bool is_nan(Complex<double> z) {
        return is_nan(z.real) || is_nan(z.imag);
    }
    ANYSIZE_HOST_DEVICE static bool less(double x, double y) { return x < y; }
    ANYSIZE_HOST_DEVICE static bool less(Complex<double> x, Complex<double> y) {
        return x.real < y.real || (x.real == y.real && x.imag < y.imag);
    }

    template <class T>
    [[nodiscard]] ANYSIZE_HOST_DEVICE T identity() const {
        constexpr double infinity = std::numeric_limits<double>::infinity();
        const double extreme = reduction == Reduction::max ? -infinity : infinity;
        const double part = reduction == Reduction::sum ? 0 : extreme;
        if constexpr (is_complex_v<T>) {
            return {part, part};
        } else {
            return part;
        }
    }

    template <class T>
    ANYSIZE_HOST_DEVICE T operator()(T x, T y) const {
        if (reduction == Reduction::sum) {
            return x += y;
        }
        const bool beats = reduction == Reduction::max ? less(x, y) : less(y, x);
        return !is_nan(x) && (beats || is_nan(y)) ? y : x;
    }
};

/// Reduces each row, with a zero if it has fewer than `cols` entries. A task is a row.
struct ReduceRows {
    Rows a;
    Size cols;
    Reducer combine;
    Block y;
    bool accumulates;

    template <class V, class Lanes>
    ANYSIZE_HOST_DEVICE void run(const Lanes& lanes, Size row) const {
        using Wide = std::conditional_t<is_complex_v<V>, Complex<double>, double>;
        Wide own = a.offsets[row + 1] - a.offsets[row] < cols ? Wide{} : combine.identity<Wide>();
        for (Size i = a.begin(row) + lanes.rank, end = a.end(row); i < end; i += lanes.count) {
            own = combine(own, static_cast<Wide>(a.value<V>(i)));
        }
        own = lanes.reduce(own, combine);
        if (lanes.rank == 0) {
            V& result = y.at<V>(row, 0);
            result = static_cast<V>(accumulates ? combine(static_cast<Wide>(result), own) : own);
        }
    }
};

}  // namespace anysize::sparse::toolkit
