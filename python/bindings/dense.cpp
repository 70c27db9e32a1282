// The matrix product, and the list of the engine's other bindings.
#include "dense.hpp"

#include "anysize/dense.hpp"

namespace anysize::python {

void bind_dense(nb::module_& module) {
    module.def("dense_product_type", [](std::string_view a, std::string_view b) {
        return name_of(dense::product_type(type_named(a), type_named(b)));
    });
    module.def("dense_multiply", [](nb::handle call, const Tensor& a, const Tensor& b,
                                    std::complex<double> alpha, std::complex<double> beta,
                                    bool conjugate_a, bool conjugate_b, bool tf32) {
        const dense::MultiplyOptions how{alpha, beta, conjugate_a, conjugate_b,
                                         tf32 ? dense::Precision::tf32 : dense::Precision::full};
        return run_call(call,
                        [&](const auto&... rest) { return dense::multiply(a, b, how, rest...); });
    });

    bind_dense_arrays(module);
    bind_dense_algebra(module);
    bind_dense_mining(module);
}

}  // namespace anysize::python
