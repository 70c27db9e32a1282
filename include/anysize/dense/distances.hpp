// Distances between all pairs of points, which are the rows of two matrices.
#pragma once

#include <cstdint>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

/// As SciPy defines them.
enum class Distance : std::uint8_t { euclidean, sqeuclidean, cosine, cityblock, chebyshev };

/// From differences of coordinates, so it is accurate far from the origin. The result is float32 if
/// that holds both operands, else float64. It splits to fit.
Outcome<Tensor> cdist(const Tensor& x, const Tensor& y, Distance distance = Distance::euclidean,
                      const Output& output = {}, const Options& options = {});

}  // namespace anysize::dense
