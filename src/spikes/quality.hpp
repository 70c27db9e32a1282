// Measures of a unit's quality.
#pragma once

#include "spikes/trains.hpp"

namespace anysize::spikes {

inline constexpr int correlogram_bins = 50;

/// All of a Unit that follows from its spikes, and its correlogram in steps of 1 ms.
Unit assess(const Timing& timing, std::span<const Size> times, std::span<const float> amplitudes,
            std::span<int> correlogram);

}  // namespace anysize::spikes
