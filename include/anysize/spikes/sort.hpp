// The sorter. docs/spikes-method.md describes its method.
#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "anysize/spikes/recording.hpp"

namespace anysize::spikes {

/// What is subtracted from every channel. `automatic` is nothing below 16 channels, and otherwise
/// the median: only during artefacts, if the neurons on up to 64 fire together.
enum class Reference : std::uint8_t { automatic, median, mean, none };

enum class Drift : std::uint8_t { off, rigid, nonrigid };

/// The neurons to find, which number the units. They are fitted to the recording's gain and depth.
struct Templates {
    Tensor waveforms{};           ///< float32 [template, sample, channel].
    std::vector<int> channels{};  ///< The recording's column for each of those channels.
    /// float32 [channel, channel]: `waveforms` times this is in the recording's units. Without it
    /// the waveforms count as whitened already.
    std::optional<Tensor> unwhitening{};
};

/// How the tissue moves: what is at depth y when at rest is seen at y + shift.
struct GivenMotion {
    std::vector<double> times{};     ///< Rising samples from the start of the recording.
    std::vector<float> depths_um{};  ///< Rising.
    std::vector<float> shifts_um{};  ///< [time, depth], interpolated along both.
    std::optional<int> shank{};      ///< By default, all.
};

/// Limits on the measures of a Unit. A measure that is NaN passes.
struct Criteria {
    // Beyond these, a unit is noise.
    double max_spread = 0.45;
    double min_footprint = 0.08;
    double max_lobes = 3;
    double min_width_ms = 0.06;
    double max_width_ms = 0.9;
    double max_synchrony = 0.75;
    // Beyond these, it is multi-unit activity.
    double min_spikes = 50;
    double max_contamination = 0.2;
    double max_amplitude_cutoff = 0.1;
    double min_amplitude = 8;
    double min_isolation = 4;
    double max_abruptness = 8;  ///< Beyond this too, it is noise.
};

/// Thresholds are in standard deviations of the noise, after the filter that they apply to.
inline constexpr double usual_waveform_ms = 2;
inline constexpr double long_waveform_ms = 4;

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
    /// A template's length. By default `usual_waveform_ms`, or `long_waveform_ms` if the
    /// recording's large spikes outlast that.
    std::optional<double> waveform_ms{};
    double radius_um = 110;         ///< How far from its strongest channel a template reaches.
    double detect_threshold = 5.3;  ///< For the peaks that seed new templates.
    double match_threshold = 5.3;   ///< For a spike's fit to its template.
    double unit_threshold = 7.2;    ///< The least size of a template whose unit is reported.
    double learn_seconds = 300;     ///< The first templates are learnt on this much of the range.
    std::optional<Templates> templates{};
    /// Receives the whitened, drift-corrected data: float32 [sample of the range, contact].
    std::optional<Tensor> preprocessed{};
    std::vector<GivenMotion> motion{};  ///< Undone in place of the drift that would be estimated.
    Criteria criteria{};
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
    /// Its distance from the likest unit with half its spikes or more, over the noise and its own
    /// scatter.
    float isolation = NAN;
    float spread = NAN;     ///< Its size on far contacts, or inverted on any, over its peak.
    float footprint = NAN;  ///< Its size on the second contact of a dense probe, over its peak.
    float lobes = NAN;      ///< The waveform's large peaks and troughs.
    float width_ms = NAN;   ///< Of the largest, at half its height.
    float synchrony = NAN;  ///< The share of its spikes that far contacts show at the same sample.
    /// The waveform's duration over that of its sharpest bend: large for a pulse with corners.
    float abruptness = NAN;
    bool noise = false;
    std::string reason{};  ///< The measure for which it is not good.
};

/// Sets `good`, `noise` and `reason` from the measures.
void label(Unit& unit, const Criteria& criteria);

/// A template whose spikes are not reported.
struct Dropped {
    /// `other` would be a unit, but is none of the given templates' neurons.
    enum class Reason : std::uint8_t { weak, rare, echo, other };

    Reason reason = Reason::weak;
    int contact = 0;
    Size spikes = 0;
    float amplitude = 0;
    int part_of = -1;  ///< For an echo, the unit whose waveform explains it, if that is kept.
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
    std::vector<Dropped> dropped{};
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
    Tensor drift_shanks{};     ///< int32 [depth]: the shank of each, or -1 for all.
    std::string drift_note{};  ///< A sentence on what was done, and why.
    bool drift_failed = false;  ///< The spikes do not line up, even with `drift_um` undone.

    std::string templates_note{};   ///< How given templates were fitted, and how many were found.
    bool templates_failed = false;  ///< Most do not fit the recording.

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

/// What a sample of the recording shows.
struct Preview {
    std::vector<ChannelState> channels{};  ///< One for each contact,
    std::vector<float> noise{};            ///< as is this, in the recording's units.
    Size first = 0;                        ///< The sample at which `cleaned` starts.
    Tensor cleaned{};                      ///< float32 [contact, sample]: filtered and referenced.

    // Peaks in time order, with no drift corrected. Heights are signed, and over the noise.
    std::vector<Size> peak_times{};
    std::vector<int> peak_contacts{};
    std::vector<float> peak_depths_um{};
    std::vector<float> peak_heights{};
};

/// It reads a bounded part of any recording, and keeps no checkpoint.
Outcome<Preview> preview(const Recording& recording, const Settings& settings = {},
                         const Options& options = {}, bool plan_only = false);

}  // namespace anysize::spikes
