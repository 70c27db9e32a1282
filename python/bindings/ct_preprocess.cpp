// The CT engine's corrections of real scans, and its tools for simulated ones.
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "anysize/ct/preprocess.hpp"
#include "anysize/ct/tools.hpp"
#include "tensors.hpp"

namespace anysize::python {
namespace {

using Floats = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
using ConstFloats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Bounds = std::array<Size, 2>;
/// Density, centre, semi-axes and turn.
using EllipsoidRow = std::array<double, 8>;

template <class Numbers>
auto span_of(const Numbers& array) {
    return std::span(array.data(), array.size());
}

void bind_corrections(nb::module_& module) {
    nb::class_<ct::Corrector>(module, "CtCorrector")
        .def("__init__",
             [](ct::Corrector* self, Size rows, Size columns, const ConstFloats& flat,
                const ConstFloats& dark, Bounds binning) {
                 new (self) ct::Corrector({rows,
                                           columns,
                                           {flat.data(), flat.data() + flat.size()},
                                           {dark.data(), dark.data() + dark.size()},
                                           binning});
             })
        .def_prop_ro("dead_pixels", &ct::Corrector::dead_pixels)
        .def("apply", [](const ct::Corrector& corrector, const Floats& images, const Floats& to,
                         Size first_view) {
            const nb::gil_scoped_release released;
            return corrector.apply(span_of(images), span_of(to), first_view);
        });
    module.def("ct_open_beam_level",
               [](const ConstFloats& image) { return ct::open_beam_level(span_of(image)); });
    module.def("ct_remove_rings", [](const Tensor& projections, Size width, nb::handle job) {
        run_job(job,
                [&](const Options& options) { ct::remove_rings(projections, width, options); });
    });
}

void bind_calibration(nb::module_& module) {
    module.def(
        "ct_select", [](const ct::Geometry& geometry, Size binning, std::optional<Bounds> slices) {
            const auto [part, rows, joined] = ct::select(
                geometry, binning,
                slices ? std::optional(ct::Range{(*slices)[0], (*slices)[1]}) : std::nullopt);
            nb::dict changes;
            changes["nVoxel"] = part.n_voxel;
            changes["dVoxel"] = part.d_voxel;
            changes["nDetector"] = part.n_detector;
            changes["dDetector"] = part.d_detector;
            changes["offOrigin"] = part.off_origin;
            changes["offDetector"] = part.off_detector;
            if (part.mode == ct::Beam::cone) {
                changes["DSD"] = part.dsd;
            }
            return nb::make_tuple(changes, Bounds{rows.begin, rows.end}, joined);
        });
    module.def("ct_central_rows", [](const ct::Geometry& geometry) {
        const ct::Range rows = ct::central_rows(geometry);
        return Bounds{rows.begin, rows.end};
    });
    module.def("ct_centre_of", ct::centre_of);
    module.def("ct_cor_for_centre", [](const ct::Geometry& geometry, double column) {
        return ct::with_centre(geometry, column).cor;
    });
    module.def("ct_find_centre", [](const ConstFloats& sinogram, const ct::Geometry& geometry) {
        const nb::gil_scoped_release released;
        return ct::find_centre(span_of(sinogram), geometry);
    });
}

void bind_tools(nb::module_& module) {
    module.def("ct_shepp_logan", [](bool high_contrast) {
        std::vector<EllipsoidRow> rows;
        for (const auto& [density, c, axes, degrees] : ct::shepp_logan(high_contrast)) {
            rows.push_back({density, c.x, c.y, c.z, axes.x, axes.y, axes.z, degrees});
        }
        return rows;
    });
    module.def("ct_phantom",
               [](nb::handle call, const Shape& shape, const std::vector<EllipsoidRow>& rows) {
                   std::vector<ct::Ellipsoid> ellipsoids;
                   ellipsoids.reserve(rows.size());
                   for (const EllipsoidRow& r : rows) {
                       ellipsoids.push_back({r[0], {r[1], r[2], r[3]}, {r[4], r[5], r[6]}, r[7]});
                   }
                   return run_call(call, [&](const auto&... rest) {
                       return ct::phantom(shape, ellipsoids, rest...);
                   });
               });
    module.def("ct_add_noise", [](nb::handle call, const Tensor& projections,
                                  std::optional<double> photons, double mean, double sigma,
                                  std::optional<double> scale, std::uint64_t seed) {
        const ct::NoiseOptions how{photons, mean, sigma, scale, seed};
        return run_call(
            call, [&](const auto&... rest) { return ct::add_noise(projections, how, rest...); });
    });
    module.def("ct_quality", [](nb::handle call, const Tensor& image, const Tensor& reference) {
        return run_call(call, [&](const auto&... rest) {
            auto [found, report] = ct::quality(image, reference, rest...);
            return Outcome<std::array<double, 4>>{{found.rmse, found.cc, found.mssim, found.uqi},
                                                  std::move(report)};
        });
    });
}

}  // namespace

void bind_ct_preprocess(nb::module_& module) {
    bind_corrections(module);
    bind_calibration(module);
    bind_tools(module);
}

}  // namespace anysize::python
