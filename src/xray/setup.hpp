// The scene's source, views and detector, as the kernels read them.
#pragma once

#include "anysize/xray/simulate.hpp"
#include "xray/imaging.hpp"

namespace anysize::xray {

struct Setup {
    /// For a checked scene.
    Setup(const Scene& scene, const SimulateOptions& how);

    /// Kernels measure from here, between source and detector, where float32 serves them best.
    Vector origin;
    Emitter emitter;  ///< Without its spectrum.
    Panel panel;
    std::vector<ViewEntry> views;
    int ray_side = 0;  ///< A traced pixel has the square of this even number of rays.
};

}  // namespace anysize::xray
