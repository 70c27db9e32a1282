// What a small probe's contacts share, and so what its reference should take from them.
#pragma once

#include <map>
#include <optional>

#include "spikes/algebra.hpp"
#include "spikes/kernels/common.hpp"

namespace anysize::spikes {

class SharedSample {
public:
    /// The usable contacts of each shank.
    explicit SharedSample(std::map<int, std::vector<int>> shanks) : shanks_(std::move(shanks)) {}

    /// A stretch of filtered samples, by contact.
    void add(std::span<const std::span<float>> rows);

    /// Whitening takes out shared noise too, and mixes no neurons, as the median does. This gives
    /// nothing where the median should always be subtracted all the same.
    [[nodiscard]] std::optional<SharedNoise> noise_to_leave() const;

private:
    [[nodiscard]] bool shanks_fire_together(float variance) const;

    std::map<int, std::vector<int>> shanks_;
    // For each instant:
    std::vector<float> sizes_;      ///< of the median;
    std::vector<float> variances_;  ///< around it;
    std::vector<float> peaks_;      ///< and each shank's largest square around it.
};

}  // namespace anysize::spikes
