#include "spikes/valley.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "spikes/clusters.hpp"

namespace anysize::spikes {
namespace {

// A dip's significance is in standard deviations of the difference between its count and its rim's.
constexpr double sure_significance = 3;
constexpr double least_significance = 1.5;
constexpr double highest_floor = 0.7;  ///< Over the rim.
/// In the sets' own standard deviations. The halves of a normal set are 2.6 apart, and those of a
/// uniform one 3.5.
constexpr double wide_gap = 4.5;

/// The histogram spans twice the distance between the means, which are at its quarters.
constexpr int bins = 80;
constexpr std::array window_bins{6, 10, 16, 24};

std::pair<double, double> mean_and_variance(std::span<const float> values) {
    double sum = 0;
    double squares = 0;
    for (const double value : values) {
        sum += value;
        squares += value * value;
    }
    const double mean = sum / std::ssize(values);
    return {mean, std::max((squares / std::ssize(values)) - (mean * mean), 0.0)};
}

}  // namespace

std::optional<float> find_valley(std::span<const float> low, std::span<const float> high,
                                 const std::function<bool()>& breaks_tie) {
    const auto [low_mean, low_variance] = mean_and_variance(low);
    const auto [high_mean, high_variance] = mean_and_variance(high);
    const double gap = high_mean - low_mean;
    if (!(gap > 0)) {
        return std::nullopt;
    }
    const double start = low_mean - (gap / 2);
    const double per_bin = 2 * gap / bins;
    std::array<int, bins + 1> below{};
    for (const auto& values : {low, high}) {
        for (const float value : values) {
            if (const double place = (value - start) / per_bin; place >= 0 && place < bins) {
                ++below.at(static_cast<int>(place) + 1);
            }
        }
    }
    std::partial_sum(below.begin(), below.end(), below.begin());
    double best = least_significance;
    std::optional<float> cut;
    for (const int width : window_bins) {
        const auto count = [&](int first) { return below[first + width] - below[first]; };
        std::array<int, bins + 1> highest_from{};
        for (int first = bins - width; first >= 0; --first) {
            highest_from[first] = std::max(highest_from[first + 1], count(first));
        }
        int highest_before = 0;
        for (int first = width; first + (2 * width) <= bins; ++first) {
            highest_before = std::max(highest_before, count(first - width));
            const int middle = first + (width / 2);
            const double rim = std::min(highest_before, highest_from[first + width]);
            const double significance = (rim - count(first)) / std::sqrt(rim + count(first) + 1);
            if (4 * middle > bins && 4 * middle < 3 * bins && count(first) < highest_floor * rim &&
                significance > best) {
                best = significance;
                cut = static_cast<float>(start + (middle * per_bin));
            }
        }
    }
    const double low_spread = std::sqrt(low_variance);
    const double spreads = low_spread + std::sqrt(high_variance);
    if (best > sure_significance) {
        return cut;
    }
    if (2 * gap > wide_gap * spreads && spreads > 0 &&
        std::min(std::ssize(low), std::ssize(high)) >= least_members) {
        return static_cast<float>(low_mean + (gap * low_spread / spreads));
    }
    return cut && breaks_tie && breaks_tie() ? cut : std::nullopt;
}

}  // namespace anysize::spikes
