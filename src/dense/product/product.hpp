// The matrix product as an operation, for others to build on.
#pragma once

#include "anysize/dense/multiply.hpp"
#include "runtime/session.hpp"

namespace anysize::dense {

/// It computes in the type of `c`, to which the operands are converted as they are loaded.
/// Shapes must agree, and `c` must not overlap an operand.
void multiply(Session& session, const Tensor& a, const Tensor& b, const Tensor& c,
              const MultiplyOptions& how = {});

}  // namespace anysize::dense
