// C = alpha · A · B + beta · C for dense matrices of any size, wherever they are.
#pragma once

#include <complex>
#include <cstdint>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

enum class Precision : std::uint8_t {
    full,  ///< The operands' own. float16 accumulates in float32.
    tf32,  ///< float32 and complex64 may be rounded to 10 bits of mantissa, for tensor cores.
};

struct MultiplyOptions {
    std::complex<double> alpha = 1;
    std::complex<double> beta = 0;  ///< Any other value needs `Output::out`.
    bool conjugate_a = false;       ///< To transpose, pass `a.transposed()`.
    bool conjugate_b = false;
    Precision precision = Precision::full;
};

/// The type of a product: the smallest that holds both, with integers counting as float64.
Type product_type(Type a, Type b);

/// `out` must not overlap an operand. The report's `counts` are `rows`, `inner` and `cols`.
Outcome<Tensor> multiply(const Tensor& a, const Tensor& b, const MultiplyOptions& how = {},
                         const Output& output = {}, const Options& options = {});

}  // namespace anysize::dense
