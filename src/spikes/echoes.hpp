// What matching finds of one spike beyond its own template: leftovers, far parts and late lobes.
#pragma once

#include "spikes/templates.hpp"
#include "spikes/trains.hpp"

namespace anysize::spikes {

/// Each template's home, or -1 if it has no spikes, so that it is compared with no other.
std::vector<int> firing_homes(std::span<const Waveform> waveforms, const Trains& trains);

/// For each template, the larger one of whose spikes it is a part, or -1. Firing together is not
/// enough for that: the waveform must lie on the contacts where those spikes leave something.
std::vector<int> find_echoes(const Model& model, std::span<const Waveform> waveforms,
                             const Trains& trains);

/// How long a unit's spikes last if they are complex, so that their later peaks match its template
/// too, or else 0. The train includes the unit's echoes, with negated amplitudes.
Size complex_samples(const Timing& timing, std::span<const Size> times,
                     std::span<const float> amplitudes);

/// No burst's second spike comes sooner, and a complex spike's first spikelet does.
inline constexpr double soonest_burst_ms = 2.1;

struct ComplexSpikes {
    std::vector<Interval> spans{};
    bool are_rare = false;  ///< Most of the unit's spikes are simple, as a Purkinje cell's are.
};

/// Those of such a train, whichever templates their spikelets match.
ComplexSpikes find_complex_spikes(const Timing& timing, std::span<const Size> times,
                                  std::span<const float> amplitudes);

/// A template that matches peaks of a larger one's complex spikes, and hardly anything else.
struct Spikelet {
    int part;
    int head;
    bool may_lead;  ///< It is so like the head that it takes some of the first peaks.
};

/// Those of smaller heads come first.
std::vector<Spikelet> find_spikelets(const Model& model, std::span<const Waveform> waveforms,
                                     const Trains& trains, std::span<const int> parents);

}  // namespace anysize::spikes
