// Random tensors. Each element depends only on the seed and on its place in C order.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

/// With their parameters.
enum class Distribution : std::uint8_t {
    uniform,      ///< low, high
    normal,       ///< loc, scale
    exponential,  ///< scale
    gamma,        ///< shape, scale
    beta,         ///< a, b
    poisson,      ///< lam
    binomial,     ///< n, p
};

/// Throws InvalidInput for an unknown name.
Distribution distribution_named(std::string_view name);

struct DrawOptions {
    std::uint64_t seed = 0;
    std::optional<Shape> shape{};  ///< By default that of `out`, or else the parameters'.
    std::optional<Type>
        type{};  ///< By default that of `out`, or else float64 or, for counts, int64.
};

/// The parameters are broadcast to the result's shape.
Outcome<Tensor> draw(Distribution distribution, const std::vector<Tensor>& parameters,
                     const DrawOptions& how, const Output& output = {},
                     const Options& options = {});

}  // namespace anysize::dense
