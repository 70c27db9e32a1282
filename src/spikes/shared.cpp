#include "spikes/shared.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace anysize::spikes {
namespace {

constexpr float loud_sigmas = 4;

}  // namespace

void SharedSample::add(std::span<const std::span<float>> rows) {
    constexpr std::size_t step = 32;
    std::vector<float> values;
    for (std::size_t t = 0; t < rows[shanks_.begin()->second.front()].size(); t += step) {
        values.clear();
        for (const int c : shanks_ | std::views::values | std::views::join) {
            values.push_back(rows[c][t]);
        }
        const float middle = median(values);
        float sum = 0;
        for (const std::vector<int>& contacts : std::views::values(shanks_)) {
            float& peak = peaks_.emplace_back();
            for (const int c : contacts) {
                const float square = (rows[c][t] - middle) * (rows[c][t] - middle);
                peak = std::max(peak, square);
                sum += square;
            }
        }
        sizes_.push_back(std::abs(middle));
        variances_.push_back(sum / std::ssize(values));
    }
}

bool SharedSample::shanks_fire_together(float variance) const {
    constexpr double least_ratio = 3;  // of pairs of loud shanks, over chance
    constexpr double least_pairs = 20;
    const Size count = std::ssize(shanks_);
    double loud = 0;
    double pairs = 0;
    for (auto first = peaks_.begin(); first != peaks_.end(); first += count) {
        const auto now = static_cast<double>(std::count_if(first, first + count, [&](float peak) {
            return peak > loud_sigmas * loud_sigmas * variance;
        }));
        loud += now;
        pairs += now * (now - 1);
    }
    return pairs > least_pairs + (least_ratio * loud * loud * (count - 1) / std::ssize(peaks_));
}

std::optional<SharedNoise> SharedSample::noise_to_leave() const {
    // A spike that comes during an artefact has another waveform.
    constexpr double most_loud_share = 0.04;
    const float level = median(sizes_) / median_per_sigma;
    Size loud = 0;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
        loud += sizes_[i] > std::max(loud_sigmas * level, std::sqrt(2 * variances_[i])) ? 1 : 0;
    }
    if (level == 0 || loud > most_loud_share * std::ssize(sizes_)) {
        return std::nullopt;
    }
    // On a few contacts whitening takes much of each spike with the noise, which must be worth it.
    const SharedNoise usual{level * level, median(variances_)};
    const bool are_large = std::ranges::all_of(
        shanks_, [](const auto& shank) { return std::ssize(shank.second) > few_contacts; });
    return are_large || (usual.energy < usual.variance && shanks_fire_together(usual.variance))
               ? std::optional(usual)
               : std::nullopt;
}

}  // namespace anysize::spikes
