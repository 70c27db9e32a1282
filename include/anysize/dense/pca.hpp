// Principal components of any number of points, which are the rows of a matrix.
#pragma once

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

/// All in float64, in host memory.
struct Pca {
    Tensor components;          ///< k x d, orthonormal. Each one's largest element is positive.
    Tensor explained_variance;  ///< Falling, with n - 1 as the divisor.
    Tensor explained_variance_ratio;
    Tensor mean;
};

/// Of `output` it heeds `plan_only`. The report's `counts` are `points` and `dimensions`; where
/// both are too large for a direct method, also `iterations` and `converged`.
Outcome<Pca> pca(const Tensor& x, Size k, const Output& output = {}, const Options& options = {});

/// (x - mean) · componentsᵀ, as float32 if x is float32 or float16, else as float64.
Outcome<Tensor> pca_transform(const Tensor& x, const Tensor& components, const Tensor& mean,
                              const Output& output = {}, const Options& options = {});

}  // namespace anysize::dense
