// Functions applied to each element, with NumPy's broadcasting and types, and new tensors.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

/// Each is NumPy's or scipy.special's function of that name.
enum class Function : std::uint8_t {
    // clang-format off
    add, subtract, multiply, divide, minimum, maximum, clip, negative, positive, absolute, square,
    conjugate, bitwise_and, bitwise_or, bitwise_xor, invert, left_shift, right_shift,

    equal, not_equal, less, less_equal, greater, greater_equal, isnan, isinf, isfinite,
    logical_and, logical_or, logical_xor, logical_not,

    where,

    floor_divide, remainder, power, sign, floor, ceil, rint, trunc, sqrt, exp, expm1, log, log1p,
    log2, log10, sin, cos, tan, arcsin, arccos, arctan, sinh, cosh, tanh, arcsinh, arccosh, arctanh,
    arctan2, hypot, erf, erfc, erfinv, gamma, gammaln, digamma,
    // clang-format on
};

/// Throws InvalidInput for an unknown name.
Function function_named(std::string_view name);

/// NumPy's `promote_types`.
Type promote_types(Type a, Type b);

/// `out` may overlap the operands, and may have any type of the result's kind or a wider kind
/// (bool, integer, real, complex). The operands are broadcast to its shape.
Outcome<Tensor> elementwise(Function function, const std::vector<Tensor>& operands,
                            const Output& output = {}, const Options& options = {});

/// To `decimals` places, which may be negative. Halves go to the even neighbour.
Outcome<Tensor> round(const Tensor& x, int decimals, const Output& output = {},
                      const Options& options = {});

/// A view of the real or the imaginary parts of complex numbers.
Tensor part_of(const Tensor& x, bool imaginary);

/// A tensor whose elements are arbitrary.
Outcome<Tensor> empty(Type type, const Shape& shape, const Output& output = {},
                      const Options& options = {});

/// `value`, broadcast to `shape`. With `out`, it is converted to that tensor's type.
Outcome<Tensor> full(const Tensor& value, Type type, const Shape& shape, const Output& output = {},
                     const Options& options = {});

/// start, start + step, ... The two are host tensors of one element. Integers stay exact.
Outcome<Tensor> arange(const Tensor& start, const Tensor& step, Size count, Type type,
                       const Output& output = {}, const Options& options = {});

/// Zeros, with ones on the diagonal that is `diagonal` above the main one.
Outcome<Tensor> eye(Size rows, Size cols, Size diagonal, Type type, const Output& output = {},
                    const Options& options = {});

/// Joins tensors along an axis, in their common type.
Outcome<Tensor> concatenate(const std::vector<Tensor>& parts, int axis, const Output& output = {},
                            const Options& options = {});

}  // namespace anysize::dense
