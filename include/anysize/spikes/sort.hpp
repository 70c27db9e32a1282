// The sorter. docs/spikes.md describes its method.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "anysize/spikes/recording.hpp"

namespace anysize::spikes {

/// What is subtracted from every channel. `automatic` is the median, or nothing below 16 channels.
enum class Reference : std::uint8_t { automatic, median, mean, none };

enum class Drift : std::uint8_t { off, rigid, nonrigid };

/// Templates to match, in place of those that the sorter would learn.
struct Templates {
    Tensor waveforms{};           ///< float32 [template, sample, channel].
    std::vector<int> channels{};  ///< The recording's column for each of those channels.
    /// float32 [channel, channel]: `waveforms` times this is in the recording's units. Without it
    /// the waveforms count as whitened already.
    std::optional<Tensor> unwhitening{};
};

/// Thresholds are in standard deviations of the noise, after the filter that they apply to.
struct Settings {
    std::optional<Interval> range{};  ///< By default, the whole recording.
    Reference reference = Reference::automatic;
    double highpass_hz = 300;
    std::vector<int> bad_channels{};  ///< Columns of the recording to leave out.
    bool find_bad_channels = true;
    /// Blanks all channels where one passes this, in the recording's units after the high-pass.
    std::optional<double> artifact_threshold{};
    std::vector<Interval> exclude{};  ///< Blanked likewise.
    Drift drift = Drift::nonrigid;
    double waveform_ms = 2;
    double radius_um = 110;       ///< How far from its strongest channel a template reaches.
    double detect_threshold = 6;  ///< For the peaks that seed new templates.
    double match_threshold = 6;   ///< For a spike's fit to its template.
    double unit_threshold = 8;    ///< The least size of a template whose unit is reported.
    double learn_seconds = 300;   ///< Templates are learnt on this much, spread over the range.
    std::optional<Templates> templates{};
    /// Receives the whitened, drift-corrected data: float32 [sample of the range, contact].
    std::optional<Tensor> preprocessed{};
};

enum class ChannelState : std::uint8_t { good, dead, noisy, excluded };

struct Unit {
    Size spikes = 0;
    int contact = 0;  ///< Where it is largest: an index into the probe.
    bool good = false;
    float rate_hz = 0;
    float amplitude = 0;  ///< The mean of its spikes' amplitudes.
    float snr = 0;        ///< The whitened waveform's peak over the noise.
    Size refractory_violations = 0;
    float contamination = 0;     ///< The share of its spikes that those imply are not its own.
    float presence = 0;          ///< The share of stretches of the recording in which it fires.
    float amplitude_cutoff = 0;  ///< An estimate of the share that was too small to be found.
};

/// All in host memory. N is the count of spikes, which are in time order, and K that of units.
/// Contacts are indices into the probe, and -1 pads a list of them.
struct Sorting {
    Tensor times{};       ///< int64 [N]: samples from the start of the recording.
    Tensor labels{};      ///< int32 [N]: indices into `units`.
    Tensor amplitudes{};  ///< float32 [N]: the fitted waveform's norm over the noise.
    Tensor positions{};   ///< float32 [N, 2]: x and y, corrected for drift.
    Tensor features{};    ///< float32 [N, 6, up to 10]: on the unit's first `template_contacts`.

    std::vector<Unit> units{};
    Tensor templates{};          ///< float32 [K, sample, n], whitened.
    Tensor template_contacts{};  ///< int32 [K, n]: the nearest to the unit first.
    Tensor similar_units{};      ///< int32 [K, m]: each unit's most similar others, or -1.
    Tensor similarities{};       ///< float32 [K, m]: their cosines at the best lag.
    Tensor correlograms{};       ///< int32 [K, 50]: pairs of its spikes by lag, in steps of 1 ms.

    std::vector<ChannelState> channels{};  ///< One for each contact.
    Tensor noise{};                        ///< float32 [contact]: in the recording's units.
    /// Whitened contact c is the sum of `whitening[c, i]` times contact `whitening_contacts[c, i]`.
    Tensor whitening{};
    Tensor whitening_contacts{};
    bool referenced = false;

    Tensor drift_um{};         ///< float32 [time, depth]: what was corrected. Empty if nothing was.
    Tensor drift_times{};      ///< int64 [time]: samples.
    Tensor drift_depths_um{};  ///< float32 [depth].
    std::string drift_note{};  ///< A sentence on what was done, and why.

    Size flat_samples = 0;      ///< Blanked as flat or saturated,
    Size artifact_samples = 0;  ///< for passing `artifact_threshold`,
    Size excluded_samples = 0;  ///< and by `exclude`.
    /// The samples in which each good contact was flat or saturated, alone or with the others.
    std::vector<Size> flat_on_contacts{};
    std::vector<std::pair<std::string, double>> stage_seconds{};
};

/// With `plan_only`, no sample is read, and the value is empty.
Outcome<Sorting> sort(const Recording& recording, const Settings& settings = {},
                      const Options& options = {}, bool plan_only = false);

}  // namespace anysize::spikes
