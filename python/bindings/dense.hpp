// What the bindings of the dense engine share.
#pragma once

#include <nanobind/stl/complex.h>
#include <nanobind/stl/vector.h>

#include "anysize/dense/tensor.hpp"
#include "bindings.hpp"

namespace anysize::python {

/// Runs `operation(output, options)` for `call`, an `anysize.dense._call.Call`, and gives
/// `(value, report)`.
template <class Operation>
nb::object run_dense(nb::handle call, const Operation& operation) {
    const nb::object job = call.attr("job");
    const dense::Output output{nb::cast<std::optional<dense::Tensor>>(call.attr("out_tensor")),
                               nb::cast<dense::Place>(call.attr("place")),
                               nb::cast<bool>(job.attr("plan_only"))};
    auto outcome =
        result_of_job(job, [&](const Options& options) { return operation(output, options); });
    return nb::make_tuple(std::move(outcome.value), to_dict(outcome.report));
}

// One for each group of operations.
void bind_dense_arrays(nb::module_& module);

void bind_dense_algebra(nb::module_& module);

void bind_dense_mining(nb::module_& module);

}  // namespace anysize::python
