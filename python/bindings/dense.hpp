// What the bindings of the dense engine share.
#pragma once

#include <nanobind/stl/complex.h>

#include "anysize/dense/tensor.hpp"
#include "tensors.hpp"

namespace anysize::python {

// One for each group of operations.
void bind_dense_arrays(nb::module_& module);
void bind_dense_algebra(nb::module_& module);
void bind_dense_mining(nb::module_& module);

}  // namespace anysize::python
