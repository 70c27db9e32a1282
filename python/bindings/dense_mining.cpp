// Nearest neighbours and k-means.
#include <nanobind/stl/tuple.h>

#include "anysize/dense/mining.hpp"
#include "dense.hpp"

namespace anysize::python {

using dense::Tensor;

void bind_dense_mining(nb::module_& module) {
    nb::enum_<dense::Metric>(module, "SearchMetric")
        .value("euclidean", dense::Metric::euclidean)
        .value("cosine", dense::Metric::cosine)
        .value("inner_product", dense::Metric::inner_product);

    module.def("dense_knn", [](nb::handle call, const Tensor& points, const Tensor& queries, Size k,
                               dense::Metric metric) {
        return run_call(call, [&](const auto&... rest) {
            auto [found, report] = dense::knn(points, queries, k, metric, rest...);
            return Outcome<std::tuple<Tensor, Tensor>>{{found.distances, found.indices},
                                                       std::move(report)};
        });
    });
    module.def(
        "dense_kmeans",
        [](nb::handle call, const Tensor& points, Size k, std::optional<std::uint64_t> seed,
           const std::optional<Tensor>& init, Size iterations, double tolerance) {
            return run_call(call, [&](const auto&... rest) {
                auto [found, report] =
                    dense::kmeans(points, k, {seed, init, iterations, tolerance}, rest...);
                return Outcome<std::tuple<Tensor, Tensor, double, Size>>{
                    {found.centers, found.labels, found.inertia, found.iterations},
                    std::move(report)};
            });
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace anysize::python
