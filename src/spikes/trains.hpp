// Spike trains, and what the lags between spikes say.
#pragma once

#include <functional>

#include "spikes/model.hpp"

namespace anysize::spikes {

/// Spikes sorted by their labels, in memory that may spill.
class Trains {
public:
    using Visit = std::function<void(int label, Size time, float amplitude)>;

    /// `for_each` goes through the spikes in time order, and is called twice.
    Trains(Session& session, Size labels, const std::function<void(const Visit&)>& for_each);

    [[nodiscard]] Size spikes() const { return starts_.back(); }
    [[nodiscard]] std::span<const Size> times(Size label) const {
        return part<Size>(times_, label);
    }
    [[nodiscard]] std::span<const float> amplitudes(Size label) const {
        return part<float>(amplitudes_, label);
    }

private:
    template <class T>
    [[nodiscard]] std::span<const T> part(const Tensor& all, Size label) const {
        return {all.as<T>() + starts_[label], all.as<T>() + starts_[label + 1]};
    }

    std::vector<Size> starts_;
    Tensor times_;
    Tensor amplitudes_;
};

/// Entry `reach + lag` counts the spikes of b that come `lag` after one of a.
std::vector<Size> count_lags(std::span<const Size> a, std::span<const Size> b, Size reach);

/// Pairs of spikes that are too close for one neuron, and how many independent trains would have.
struct Violations {
    Size seen = 0;
    double expected = 0;

    /// How unlikely so few are by chance: the negative logarithm of Chernoff's bound on that.
    [[nodiscard]] double surprise() const;
};

/// Closer spikes than this are one spike found twice.
inline constexpr double duplicate_ms = 0.25;
/// Two similar templates rarely both fit within this.
inline constexpr double collision_ms = 0.5;
inline constexpr double refractory_ms = 1.5;

/// Of the lags from `blind_ms` to `refractory_ms`, in both directions. Longer lags give the
/// expected count, so that changing rates do not mislead.
Violations violations(const Timing& timing, std::span<const Size> a, std::span<const Size> b,
                      double blind_ms);

/// Whether each train keeps a refractory period, and they keep none between them.
bool are_two_neurons(const Timing& timing, std::span<const Size> a, std::span<const Size> b);

}  // namespace anysize::spikes
