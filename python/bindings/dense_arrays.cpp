// The dense engine's array operations.
#include "anysize/dense/elementwise.hpp"
#include "anysize/dense/reduce.hpp"
#include "dense.hpp"

namespace anysize::python {
namespace {

using dense::Shape;
using dense::Tensor;
using Tensors = std::vector<Tensor>;

void bind_elementwise(nb::module_& module) {
    module.def("dense_elementwise",
               [](nb::handle call, std::string_view name, const Tensors& operands) {
                   return run_dense(call, [&](const auto&... rest) {
                       return dense::elementwise(dense::function_named(name), operands, rest...);
                   });
               });
    module.def("dense_part", dense::part_of);
    module.def("dense_round", [](nb::handle call, const Tensor& x, int decimals) {
        return run_dense(call,
                         [&](const auto&... rest) { return dense::round(x, decimals, rest...); });
    });
    module.def("dense_eye",
               [](nb::handle call, Size rows, Size cols, Size diagonal, std::string_view type) {
                   return run_dense(call, [&](const auto&... rest) {
                       return dense::eye(rows, cols, diagonal, type_named(type), rest...);
                   });
               });
    module.def("dense_empty", [](nb::handle call, std::string_view type, const Shape& shape) {
        return run_dense(call, [&](const auto&... rest) {
            return dense::empty(type_named(type), shape, rest...);
        });
    });
    module.def("dense_full",
               [](nb::handle call, const Tensor& value, std::string_view type, const Shape& shape) {
                   return run_dense(call, [&](const auto&... rest) {
                       return dense::full(value, type_named(type), shape, rest...);
                   });
               });
    module.def("dense_arange", [](nb::handle call, const Tensor& start, const Tensor& step,
                                  Size count, std::string_view type) {
        return run_dense(call, [&](const auto&... rest) {
            return dense::arange(start, step, count, type_named(type), rest...);
        });
    });
    module.def("dense_concatenate", [](nb::handle call, const Tensors& parts, int axis) {
        return run_dense(
            call, [&](const auto&... rest) { return dense::concatenate(parts, axis, rest...); });
    });
}

void bind_reductions(nb::module_& module) {
    module.def("dense_reduce", [](nb::handle call, std::string_view name, const Tensor& x,
                                  const std::vector<int>& axes, bool keep_axes, double ddof) {
        return run_dense(call, [&](const auto&... rest) {
            return dense::reduce(dense::reduction_named(name), x, {axes, keep_axes, ddof}, rest...);
        });
    });
    module.def(
        "dense_cumsum",
        [](nb::handle call, const Tensor& x, std::optional<int> axis) {
            return run_dense(call,
                             [&](const auto&... rest) { return dense::cumsum(x, axis, rest...); });
        },
        nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace

void bind_dense_arrays(nb::module_& module) {
    bind_elementwise(module);
    bind_reductions(module);
}

}  // namespace anysize::python
