// The volume and the projections that an iterative method needs, if the object is larger than
// the volume that was asked for. Otherwise the method would pile what is outside onto the rim.
#pragma once

#include "ct/scan.hpp"

namespace anysize::ct {

struct Extension {
    Extents margin{};  ///< The voxels to add at each end of each axis.
    // Those that see the volume that was asked for.
    Range views;
    Range rows;
};

/// Judges from the object's shadow in a few views. Without data, it supposes that the shadow fills
/// the detector.
Extension extension_for(const Scan& scan, const Tensor& projections, bool has_data,
                        const Options& options);

}  // namespace anysize::ct
