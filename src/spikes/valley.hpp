// Whether two sets of points on a line are two things or one.
#pragma once

#include <functional>
#include <optional>
#include <span>

namespace anysize::spikes {

/// Where to cut between `low` and `high`, or nothing if together they have one mode. Two modes
/// are a dip in the counts that chance does not explain, or a gap that is wide for their spreads. A
/// dip that chance might explain counts if `breaks_tie` says so.
std::optional<float> find_valley(std::span<const float> low, std::span<const float> high,
                                 const std::function<bool()>& breaks_tie = {});

}  // namespace anysize::spikes
