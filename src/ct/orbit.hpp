// The source's path about the axis of rotation, and the weights that FDK takes from it.
#pragma once

#include <optional>

#include "ct/scan.hpp"

namespace anysize::ct {

/// 0 up to 0 and 1 from 1 on, such that rise(t) + rise(1 - t) = 1.
ANYSIZE_HOST_DEVICE inline float rise(float t) {
    const float sine = std::sin(1.5707963F * clamped(t, 0, 1));
    return sine * sine;
}

/// The weight of an offset detector's ray at `t`, which grows towards the long side (Wang, Med.
/// Phys. 29, 2002). It is flat where the overlap is wide, which keeps the noise even there.
struct Taper {
    float overlap = 0;  ///< The short side's reach.
    float width = 0;    ///< Of each transition. 0 means that there is no taper.

    ANYSIZE_HOST_DEVICE float operator()(float t) const {
        return width > 0 ? 0.5F * (rise((t + overlap) / width) + rise(1 + ((t - overlap) / width)))
                         : 0.5F;
    }
};

/// A ray's share of its line, which a scan may measure more than once.
struct Redundancy {
    bool cone = true;
    float parker_arc = 0;  ///< 0 for no Parker weights.
    Taper taper;
    float long_side = 1;  ///< The sign of the fan angle there.

    ANYSIZE_HOST_DEVICE float operator()(float beta, float inward, float across) const {
        if (parker_arc == 0 && taper.width == 0) {
            return 0.5F;
        }
        const float gamma = cone ? std::atan2(across, inward) : 0;
        const float share = taper(long_side * (cone ? gamma : across));
        if (parker_arc == 0) {
            return share;
        }
        // Parker, Med. Phys. 9, 1982, spread over all of the arc beyond a half turn.
        const float excess = parker_arc - 3.14159265F;
        return 2 * share * rise(beta / greater(excess - (2 * gamma), 1e-9F)) *
               rise((parker_arc - beta) / greater(excess + (2 * gamma), 1e-9F));
    }
};

struct Orbit {
    /// Weights that are not set are chosen from the scan.
    Orbit(const Scan& source, std::optional<bool> parker, std::optional<bool> wang);

    Vector axis;
    /// The detector's rows would cross the source's path, so this scan has them as columns.
    bool transposed = false;
    Scan scan;  ///< With FDK's weights.
    Redundancy redundancy;
    /// With an offset detector, these reach as far on the short side as on the long one.
    Range columns;
    double field_radius_mm = 0;  ///< Of the cylinder about the axis that the scan measures whole.
};

}  // namespace anysize::ct
