// Sorting, distinct values and histograms of real numbers. NaN sorts last.
#pragma once

#include <optional>
#include <utility>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

/// Without an axis, of all elements in C order. `out` may overlap `x`.
Outcome<Tensor> sort(const Tensor& x, std::optional<int> axis = -1, const Output& output = {},
                     const Options& options = {});

/// The int64 indices that sort `x`. Equal elements keep their order.
Outcome<Tensor> argsort(const Tensor& x, std::optional<int> axis = -1, const Output& output = {},
                        const Options& options = {});

struct UniqueOptions {
    bool index = false;
    bool inverse = false;
    bool counts = false;
};

struct Unique {
    Tensor values;                  ///< Rising. All NaNs count as one.
    std::optional<Tensor> index;    ///< Of each value's first element, in C order.
    std::optional<Tensor> inverse;  ///< Each element's index among the values, in the shape of `x`.
    std::optional<Tensor> counts;
};

Outcome<Unique> unique(const Tensor& x, const UniqueOptions& wanted = {}, const Output& output = {},
                       const Options& options = {});

struct HistogramOptions {
    Size bins = 10;
    std::optional<std::pair<double, double>> range{};  ///< By default, the elements' own.
    std::optional<Tensor> edges{};                     ///< In place of equal bins over a range.
    std::optional<Tensor> weights{};                   ///< Of the shape of `x`.
};

/// Each bin holds its left edge, and the last its right edge too.
struct Histogram {
    Tensor counts;  ///< int64, or float64 with weights.
    Tensor edges;
};

Outcome<Histogram> histogram(const Tensor& x, const HistogramOptions& how = {},
                             const Output& output = {}, const Options& options = {});

}  // namespace anysize::dense
