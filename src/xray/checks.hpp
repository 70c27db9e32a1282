// What makes a scene or a request impossible to run, short of reading its voxels.
#pragma once

#include "anysize/xray/simulate.hpp"

namespace anysize::xray {

/// Throws InvalidInput, naming the material, the view or the setting.
void check(const Scene& scene, const SimulateOptions& how);

}  // namespace anysize::xray
