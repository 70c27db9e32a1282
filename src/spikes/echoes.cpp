#include "spikes/echoes.hpp"

#include "runtime/system/threads.hpp"
#include "spikes/store.hpp"

namespace anysize::spikes {
namespace {

constexpr double lock_ms = 0.3;      ///< An echo keeps its lag within this.
constexpr double spikelet_ms = 2.8;  ///< A complex spike's peaks are closer, and a burst's are not.
constexpr double longest_ms = 12;
constexpr double least_complex_ms = 2.5;  ///< From the first peak to the last.
constexpr float least_spikelet = 7;
constexpr double least_parent_share = 0.1;    ///< Of an echo's spikes, beyond chance.
constexpr double least_chained_share = 0.25;  ///< Of a spikelet's, soon after or at one lag.
constexpr double least_explained = 0.7;       ///< Of its energy.
constexpr float leftover_share = 0.1F;        ///< Of a spike's energy on a contact, at most.
/// Of its whole energy: what the reference and the whitening may put on any contact of its shank.
constexpr float smeared_share = 0.025F;
constexpr float like_profiles = 0.95F;  ///< A cosine.
// The share of an echo's spikes that come with a parent's. A small template also fits the noise.
constexpr double least_small_share = 0.4;
constexpr double least_large_share = 0.75;
constexpr double most_scattered = 0.15;  ///< Spikes just beside the lag, over those at it.
constexpr float least_lone_amplitude = 7;
constexpr float sharp_energy = 11 * 11;
constexpr float large_energy = 15 * 15;

/// On a small probe a large spike moves the reference, and so echoes on every contact.
Table<int> within_earshot(const Model& model) {
    constexpr int small_probe = 128;
    if (!model.referenced || model.contacts() > small_probe) {
        return model.near.rivals;
    }
    Table<int> all(model.contacts(), model.contacts());
    for (Size c = 0; c < all.rows; ++c) {
        std::iota(all[c].begin(), all[c].end(), 0);
    }
    return all;
}

/// What a parent's spike can account for.
struct Cover {
    std::vector<float> energies;  ///< On each neighbour of the echo's home.
    float cosine = 0;             ///< Of the two waveforms' sizes on the contacts.

    Cover(const Model& model, const Waveform& parent, const Waveform& echo) {
        const auto own = listed(model.near.neighbours[parent.home]);
        const int count = static_cast<int>(own.size());
        const int outer = std::max(count / 4, 1);
        std::array<float, basis_size> sum{};
        float at_edge = 0;
        for (int n = 0; n < count; ++n) {
            add_scaled(sum, 1, parent.on(n));
            at_edge += n >= count - outer ? 2 * parent.energy_on(n) / outer : 0;
        }
        const auto usable = static_cast<float>(model.near.usable.size());
        // A small template is centred too poorly for its sign to tell.
        const bool is_inverted =
            model.referenced && (echo.energy() < sharp_energy || dot(sum, echo.on(0)) < 0);
        const float in_reference = is_inverted ? 4 * dot(sum, sum) / (usable * usable) : 0;
        const bool reaches = std::ranges::count(model.near.rivals[parent.home], echo.home) > 0;
        const bool on_shank = model.probe()[parent.home].shank == model.probe()[echo.home].shank;
        const float smeared = on_shank ? smeared_share * parent.energy() : 0;
        // A late lobe is a smaller copy on the same contacts.
        const float share = std::max(leftover_share, 1.5F * echo.energy() / parent.energy());
        const std::vector<int> places = model.near.match(echo.home, parent.home);
        for (int n = 0; n < model.near.width(); ++n) {
            const float theirs = places[n] >= 0 ? parent.energy_on(places[n]) : 0;
            const float beyond = reaches && places[n] < 0 ? at_edge : 0;
            energies.push_back((share * theirs) + beyond + in_reference + smeared);
            cosine += std::sqrt(theirs * echo.energy_on(n) / (parent.energy() * echo.energy()));
        }
    }
};

/// The lags after a parent's spikes at which most of an echo's come, if that is beyond chance.
/// Where the echo `is_sharp` enough to be timed well, a neuron's scatter around them rules it out.
std::optional<Interval> locked_lags(const Timing& timing, std::span<const Size> parent,
                                    std::span<const Size> echo, bool may_be_spikelet,
                                    bool is_sharp) {
    const Size reach = timing.samples_in(longest_ms);
    std::vector<Size> counts = count_lags(parent, echo, reach);
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
    const auto excess = [&](Interval lags) {
        const Size seen = counts[reach + lags.end - 1] - counts[reach + lags.begin - 1];
        return seen -
               (static_cast<double>(counts[reach / 2]) * (lags.end - lags.begin) * 2 / reach);
    };
    const Size width = timing.samples_in(lock_ms);
    Interval best{0, width};
    for (Size first = std::max<Size>(-timing.window, 1 - reach); first + width <= reach; ++first) {
        best =
            excess({first, first + width}) > excess(best) ? Interval{first, first + width} : best;
    }
    const Interval chained{timing.samples_in(collision_ms), timing.samples_in(spikelet_ms)};
    const Interval around{std::max(best.begin - (width / 2), 1 - reach),
                          std::min(best.end + (width / 2), reach)};
    const bool is_scattered = excess(around) > (1 + most_scattered) * excess(best);
    // Spikelets share templates, so one template has several lags.
    const double chain =
        std::max(excess(chained), is_scattered || best.begin < chained.begin ? 0 : excess(best));
    if (may_be_spikelet && best.begin > 0 && chain > least_chained_share * std::ssize(echo)) {
        best = {chained.begin, reach};
    } else if (is_sharp && is_scattered) {
        return std::nullopt;
    }
    return excess(best) > least_parent_share * std::ssize(echo) ? std::optional(best)
                                                                : std::nullopt;
}

/// Whether many of a template's spikes have their full size where no larger spike is near enough
/// to leave anything. The noise alone fits a small template, but not at that size.
bool fires_alone(const Timing& timing, const Trains& trains, int echo, float norm,
                 std::span<const int> larger) {
    constexpr float least_fill = 0.85F;
    constexpr double least_alone_share = 0.15;
    const Size reach = timing.samples_in(longest_ms);
    const std::span<const Size> times = trains.times(echo);
    const float least = std::max(least_fill * norm, least_lone_amplitude);
    Size alone = 0;
    for (std::size_t i = 0; i < times.size(); ++i) {
        const auto is_near = [&](int other) {
            const std::span<const Size> theirs = trains.times(other);
            const auto next = std::ranges::lower_bound(theirs, times[i] - reach);
            return next != theirs.end() && *next <= times[i] + timing.window;
        };
        alone +=
            trains.amplitudes(echo)[i] > least && std::ranges::none_of(larger, is_near) ? 1 : 0;
    }
    return alone >= least_members && alone > least_alone_share * std::ssize(times);
}

int parent_of(const Model& model, std::span<const Waveform> waveforms, const Trains& trains,
              int echo, std::span<const int> larger) {
    const Timing& timing = model.timing;
    const std::span<const Size> times = trains.times(echo);
    const float energy = waveforms[echo].energy();
    std::vector<char> is_locked(times.size());
    std::vector<float> covered(model.near.width());
    std::pair<Size, int> likeliest{0, -1};
    for (const int parent : larger) {
        const std::span<const Size> theirs = trains.times(parent);
        const Cover cover(model, waveforms[parent], waveforms[echo]);
        const bool is_alike = cover.cosine > like_profiles;
        const auto lags = locked_lags(timing, theirs, times, is_alike, energy > sharp_energy);
        if (!lags) {
            continue;
        }
        std::ranges::transform(covered, cover.energies, covered.begin(), std::ranges::max);
        Size count = 0;
        for (std::size_t i = 0; i < times.size(); ++i) {
            const auto next = std::ranges::upper_bound(theirs, times[i] - lags->end);
            if (next != theirs.end() && *next <= times[i] - lags->begin) {
                is_locked[i] = 1;
                ++count;
            }
        }
        likeliest = std::max(likeliest, {count, parent});
    }
    float explained = 0;
    for (int n = 0; n < model.near.width(); ++n) {
        explained += std::min(covered[n], waveforms[echo].energy_on(n));
    }
    const double least_share = energy > large_energy ? least_large_share : least_small_share;
    return explained > least_explained * energy &&
                   std::ranges::count(is_locked, 1) > least_share * std::ssize(times) &&
                   !fires_alone(timing, trains, echo, std::sqrt(energy), larger)
               ? likeliest.second
               : -1;
}

/// Of each template's spikes, how many lie in chains of three peaks or more of any of them, and how
/// many of those chains hold a spike of the first.
std::vector<std::pair<Size, Size>> count_chained(const Timing& timing, const Trains& trains,
                                                 std::span<const int> templates) {
    constexpr int least_peaks = 3;
    std::vector<std::pair<Size, std::size_t>> spikes;
    for (std::size_t k = 0; k < templates.size(); ++k) {
        for (const Size time : trains.times(templates[k])) {
            spikes.emplace_back(time, k);
        }
        std::ranges::inplace_merge(spikes, spikes.end() - std::ssize(trains.times(templates[k])));
    }
    const Size furthest = timing.samples_in(spikelet_ms);
    const Size nearest = timing.samples_in(collision_ms);
    std::vector<std::pair<Size, Size>> counts(templates.size());
    for (auto first = spikes.begin(), next = first; first != spikes.end(); first = next) {
        int peaks = 1;
        bool has_first = first->second == 0;
        for (++next; next != spikes.end() && next->first - next[-1].first < furthest; ++next) {
            peaks += next->first - next[-1].first > nearest ? 1 : 0;
            has_first |= next->second == 0;
        }
        for (auto spike = first; spike != next && peaks >= least_peaks; ++spike) {
            ++counts[spike->second].first;
            counts[spike->second].second += has_first ? 1 : 0;
        }
    }
    return counts;
}

/// The time of the last of two spikelets or more that follow a spike, or with a `step` of -1 lead
/// to it. They come sooner than the spikes of any burst, and are smaller.
std::optional<Size> last_spikelet(const Timing& timing, std::span<const Size> times,
                                  std::span<const float> amplitudes, Size first, int step) {
    constexpr float least_share = 0.22F;  // of the first peak: more than a tail leaves
    constexpr float most_share = 0.92F;
    const Size nearest = timing.samples_in(collision_ms);
    Size furthest = timing.samples_in(soonest_burst_ms);
    Size last = times[first];
    int spikelets = 0;
    float sum = 0;
    for (Size i = first + step;
         i >= 0 && i < std::ssize(times) && std::abs(times[i] - last) <= furthest &&
         std::abs(times[i] - times[first]) < timing.samples_in(longest_ms);
         i += step) {
        const float size = std::abs(amplitudes[i]);
        if (std::abs(times[i] - last) > nearest && size > least_share * amplitudes[first] &&
            size > least_spikelet) {
            last = times[i];
            furthest = timing.samples_in(spikelet_ms);
            sum += size;
            ++spikelets;
        }
    }
    return spikelets >= 2 && sum < most_share * spikelets * amplitudes[first] &&
                   std::abs(last - times[first]) > timing.samples_in(least_complex_ms)
               ? std::optional(last)
               : std::nullopt;
}

}  // namespace

std::vector<int> firing_homes(std::span<const Waveform> waveforms, const Trains& trains) {
    std::vector<int> homes;
    homes.reserve(waveforms.size());
    for (Size k = 0; k < std::ssize(waveforms); ++k) {
        homes.push_back(trains.times(k).empty() ? -1 : waveforms[k].home);
    }
    return homes;
}

ComplexSpikes find_complex_spikes(const Timing& timing, std::span<const Size> times,
                                  std::span<const float> amplitudes) {
    constexpr Size least_excess =
        5;  // over the same pattern backwards, which chance makes as often
    constexpr double most_complex_share = 0.4;
    std::vector<Interval> complex;
    Size backwards = 0;
    Size spikes = 0;
    for (Size i = 0; i < std::ssize(times); ++i) {
        if (amplitudes[i] < 0 || (!complex.empty() && times[i] < complex.back().end)) {
            continue;
        }
        ++spikes;
        backwards += last_spikelet(timing, times, amplitudes, i, -1) ? 1 : 0;
        if (const auto last = last_spikelet(timing, times, amplitudes, i, 1)) {
            complex.push_back({times[i], *last + timing.samples_in(collision_ms)});
        }
    }
    const Size count = std::ssize(complex);
    if (count < least_members || count <= least_excess * backwards) {
        return {};
    }
    return {std::move(complex), count < most_complex_share * spikes};
}

std::vector<Spikelet> find_spikelets(const Model& model, std::span<const Waveform> waveforms,
                                     const Trains& trains, std::span<const int> parents) {
    constexpr double least_chained = 0.8;  // a neuron also fires by itself
    // A smaller copy of the head that is this large also takes some first peaks and simple spikes.
    constexpr float like_energy = 0.3F;
    constexpr float like_shape = 0.98F;
    constexpr double least_copy_chained = 0.2;
    const std::vector<int> homes = firing_homes(waveforms, trains);
    std::vector<std::vector<int>> families(waveforms.size());
    for (auto [large, small] : pairs_within(model.near.neighbours, homes)) {
        if (waveforms[large].energy() < waveforms[small].energy()) {
            std::swap(large, small);
        }
        if (parents[large] < 0 && waveforms[large].energy() > large_energy &&
            Cover(model, waveforms[large], waveforms[small]).cosine > like_profiles) {
            families[large].push_back(small);
        }
    }
    std::vector<Spikelet> spikelets;
    for (int head = 0; head < std::ssize(families); ++head) {
        std::vector<int>& family = families[head];
        if (family.empty()) {
            continue;
        }
        model.session->monitor().poll();
        family.insert(family.begin(), head);
        const auto counts = count_chained(model.timing, trains, family);
        const bool is_complex = 2 * counts[0].first > std::ssize(trains.times(head));
        for (std::size_t i = 1; i < family.size(); ++i) {
            const auto [chained, with_head] = counts[i];
            const Waveform& part = waveforms[family[i]];
            const bool is_large = part.energy() > like_energy * waveforms[head].energy();
            const bool is_copy =
                is_large && compare(model, waveforms[head], part).cosine > like_shape;
            if (chained >= least_members && 2 * with_head > chained &&
                chained > (is_copy ? least_copy_chained : least_chained) *
                              std::ssize(trains.times(family[i]))) {
                spikelets.push_back({family[i], head, is_copy || (is_complex && is_large)});
            }
        }
    }
    std::ranges::stable_sort(spikelets, {},
                             [&](const Spikelet& one) { return waveforms[one.head].energy(); });
    return spikelets;
}

std::vector<int> find_echoes(const Model& model, std::span<const Waveform> waveforms,
                             const Trains& trains) {
    const std::vector<int> homes = firing_homes(waveforms, trains);
    std::vector<std::vector<int>> larger(waveforms.size());
    for (const auto& [a, b] : pairs_within(within_earshot(model), homes)) {
        const auto [large, small] =
            waveforms[a].energy() >= waveforms[b].energy() ? std::pair(a, b) : std::pair(b, a);
        if (std::ssize(trains.times(large)) >= least_members) {
            larger[small].push_back(large);
        }
    }
    std::vector<int> parents(waveforms.size());
    PageBudget pages(*model.session);
    parallel_ranges(std::ssize(waveforms), 1, [&](Size k, Size /*end*/) {
        model.session->monitor().poll();
        parents[k] = parent_of(model, waveforms, trains, static_cast<int>(k), larger[k]);
        for (const int other : larger[k]) {
            pages.touch(static_cast<Size>(trains.times(other).size_bytes()));
        }
    });
    return parents;
}

Size complex_samples(const Timing& timing, std::span<const Size> times,
                     std::span<const float> amplitudes) {
    constexpr double least_complex_share = 0.4;
    const Size gap = timing.samples_in(spikelet_ms);
    const Size longest = timing.samples_in(longest_ms);
    const Size duplicate = timing.samples_in(duplicate_ms);
    Size events = 0;
    std::vector<float> lengths;
    for (std::size_t first = 0, next = 1; first < times.size(); first = next++) {
        if (amplitudes[first] < 0) {
            continue;
        }
        Size length = 0;
        for (; next < times.size() && times[next] - times[next - 1] < gap &&
               times[next] - times[first] < longest;
             ++next) {
            if (amplitudes[next] > 0 && amplitudes[next] < amplitudes[first]) {
                length = times[next] - times[first];
            }
        }
        ++events;
        if (length > duplicate) {
            lengths.push_back(static_cast<float>(length));
        }
    }
    return std::ssize(lengths) >= least_members &&
                   std::ssize(lengths) > least_complex_share * events
               ? std::lround(quantile(lengths, 0.98)) + timing.samples_in(collision_ms)
               : 0;
}

}  // namespace anysize::spikes
