#include "spikes/units.hpp"

#include "runtime/system/threads.hpp"
#include "spikes/echoes.hpp"
#include "spikes/tremor.hpp"

namespace anysize::spikes {
namespace {

// Distances, as by `distance_of`: of templates in general, and where one takes over from another.
constexpr double furthest_merge = 0.6;
constexpr double furthest_handover = 0.35;
constexpr double furthest_variant = 0.45;
constexpr double furthest_leaked = 0.55;   ///< As by `distance_in_detail`.
constexpr double furthest_shifted = 0.25;  ///< Likewise.
constexpr double furthest_evoked = 0.25;
constexpr double least_companion = 0.4;  ///< Its norm, over that of the template that it changes.
constexpr double furthest_twin = 0.12;   ///< These are one unless their spikes show otherwise.

/// The less alike two templates are, the more surely their spikes must avoid each other.
bool are_one_neuron(const Timing& timing, std::span<const Size> a, std::span<const Size> b,
                    double distance) {
    const Violations between = violations(timing, a, b, collision_ms);
    return between.seen < 0.25 * between.expected && between.surprise() > 4 + (20 * distance);
}

/// If two trains fire in different epochs, far beyond chance, the one in which they come nearest.
std::optional<Size> handover(const Timing& timing, std::span<const Size> a,
                             std::span<const Size> b) {
    constexpr double most_shared = 0.4;
    constexpr double least_expected = 30;
    std::array<std::vector<float>, 2> shares;
    double own = HUGE_VAL;  // the lesser chance that two spikes of one train share an epoch
    for (int side = 0; side < 2; ++side) {
        const std::span<const Size> train = side == 0 ? a : b;
        const float share = 1 / std::max<float>(std::ssize(train), 1);
        shares[side].resize(timing.epochs());
        for (const Size time : train) {
            shares[side][timing.epoch_of(time)] += share;
        }
        own = std::min<double>(own, dot(shares[side], shares[side]) - share);
    }
    if (own * std::ssize(a) * std::ssize(b) < least_expected ||
        dot(shares[0], shares[1]) > most_shared * own) {
        return std::nullopt;
    }
    blur(shares[0], 1, 1);
    blur(shares[1], 1, 1);
    const auto both = [&](Size epoch) { return shares[0][epoch] * shares[1][epoch]; };
    const Size nearest = std::ranges::max(std::views::iota(Size{0}, timing.epochs()), {}, both);
    return both(nearest) > 0 ? std::optional(nearest) : std::nullopt;
}

/// A small template whose spikes fall short of it fits the tails of smaller neurons, of which a
/// long recording has enough to make a cluster.
bool is_weak(const Model& model, float norm, std::span<const float> amplitudes) {
    constexpr double small_factor = 1.22;  // on the threshold
    constexpr double least_fill = 0.92;
    const double threshold = model.settings->unit_threshold;
    const double mean =
        std::reduce(amplitudes.begin(), amplitudes.end(), 0.0) / std::ssize(amplitudes);
    return norm < threshold || mean < std::min(small_factor * threshold, least_fill * norm);
}

/// The share of a train's spikes, beyond chance, that overlap a spike of any of `others`, or its
/// tail.
double company_of(const Timing& timing, std::span<const Size> train,
                  std::span<const std::span<const Size>> others) {
    const auto share_at = [&](Size lag) {
        const auto is_met = [&](Size time) {
            return std::ranges::any_of(others, [&](std::span<const Size> other) {
                const auto next =
                    std::ranges::lower_bound(other, time + lag - (Size{2} * timing.window));
                return next != other.end() && *next <= time + lag + timing.window;
            });
        };
        constexpr Size most_tested = 200;
        const Size count = std::min(std::ssize(train), most_tested);
        Size met = 0;
        for (Size i = 0; i < count; ++i) {
            met += is_met(train[i * std::ssize(train) / count]) ? 1 : 0;
        }
        return static_cast<double>(met) / std::max<Size>(count, 1);
    };
    const double chance = share_at(Size{-7} * timing.window);
    return (share_at(0) - chance) / std::max(1 - chance, 0.1);
}

/// Two neurons that answer one stimulus both fire after it. One neuron's variants take turns.
bool take_turns(const Timing& timing, std::span<const Size> a, std::span<const Size> b) {
    constexpr double response_ms = 10;
    constexpr double most_together = 0.15;  // of the shorter train
    const std::vector<Size> counts = count_lags(a, b, timing.samples_in(response_ms));
    const auto together = static_cast<double>(std::reduce(counts.begin(), counts.end()));
    const double chance = violations(timing, a, b, 0).expected * response_ms / refractory_ms;
    return together < chance + (most_together * std::min(std::ssize(a), std::ssize(b)));
}

/// What a neighbour's spikes leave behind changes a neuron's a little, whenever the two fire
/// together. So one train keeps such company, and the two trains avoid each other.
bool is_variant(const Timing& timing, std::span<const Size> a, std::span<const Size> b,
                std::span<const std::span<const Size>> others) {
    // A neuron that answers a stimulus has much company too.
    const double least_company = take_turns(timing, a, b) ? 0.7 : 0.9;
    const Violations between = violations(timing, a, b, 0);
    return between.seen <= 1 + (0.25 * between.expected) &&
           std::max(company_of(timing, a, others), company_of(timing, b, others)) > least_company;
}

/// On the contacts that two waveforms share, and without what is the same on all of those: the
/// reference and the whitening spread that from spikes that are out of a template's reach.
double distance_in_detail(const Model& model, Waveform a, Waveform b, int least_contacts = 12) {
    for (const auto& [own, other] : {std::pair(&a, b.home), std::pair(&b, a.home)}) {
        const std::vector<int> places = model.near.match(own->home, other);
        const int count = static_cast<int>(listed(model.near.neighbours[own->home]).size());
        std::array<float, basis_size> sum{};
        int shared = 0;
        for (int n = 0; n < count; ++n) {
            add_scaled(sum, places[n] >= 0 ? 1 : 0, own->on(n));
            shared += places[n] >= 0 ? 1 : 0;
        }
        if (shared < least_contacts) {
            return 1;
        }
        for (int i = 0; i < count * basis_size; ++i) {
            float& value = own->values[i];
            value = places[i / basis_size] >= 0 ? value - (sum[i % basis_size] / shared) : 0;
        }
    }
    return distance_of(model, a, b);
}

/// Where the reference takes only artefacts, the few spikes that come during one lose with it a
/// part of what they have on all contacts.
bool differ_by_reference(const Model& model, std::span<const Waveform> waveforms,
                         const Trains& trains, int a, int b) {
    constexpr Size least_rarity = 8;
    const auto [few, many] = std::minmax({trains.times(a).size(), trains.times(b).size()});
    return model.shared_noise && least_rarity * few < many &&
           distance_in_detail(model, waveforms[a], waveforms[b], few_contacts) < furthest_shifted &&
           !are_two_neurons(model.timing, trains.times(a), trains.times(b));
}

struct Pair {
    int large;  ///< In norm.
    int small;
    double distance = 1;
    bool joins = false;
};

/// Gives the size of the motion that is left, or 0.
double join_across_tremor(const Model& model, std::span<const Waveform> waveforms,
                          const Trains& trains, const Found& found, std::span<Pair> pairs) {
    std::vector<std::vector<int>> likes(waveforms.size());
    for (const Pair& pair : pairs) {
        if (pair.distance < furthest_merge) {
            likes[pair.large].push_back(pair.small);
            likes[pair.small].push_back(pair.large);
        }
    }
    const Tremor tremor(model, waveforms, likes, found);
    for (Pair& pair : pairs) {
        if (!pair.joins && pair.distance < furthest_merge &&
            tremor.divides(pair.large, pair.small)) {
            model.session->monitor().poll();
            const Violations between = violations(model.timing, trains.times(pair.large),
                                                  trains.times(pair.small), collision_ms);
            pair.joins = between.seen <= 0.25 * between.expected;
        }
    }
    return tremor.size_um();
}

}  // namespace

Units choose_units(const Model& model, std::span<const Template> templates, const Found& found) {
    const int count = static_cast<int>(templates.size());
    const Trains trains(*model.session, count, [&](const Trains::Visit& visit) {
        const Size duplicate = model.timing.samples_in(duplicate_ms);
        std::vector<Size> latest(count, -max_int32);
        found.for_each([&](const FoundSpike& spike, const float* /*features*/) {
            if (spike.time - latest[spike.source] > duplicate) {
                latest[spike.source] = spike.time;
                visit(spike.source, spike.time, spike.amplitude);
            }
        });
    });
    std::vector<Waveform> waveforms;
    std::vector<float> norms;
    for (const Template& one : templates) {
        waveforms.push_back(one.usual(model.motion));
        norms.push_back(std::sqrt(waveforms.back().energy()));
    }
    const std::vector<int> homes = firing_homes(waveforms, trains);
    std::vector<int> parents = find_echoes(model, waveforms, trains);
    std::vector<int> heads(count, -1);  // of spikelets that join their head's unit
    for (const Spikelet& spikelet : find_spikelets(model, waveforms, trains, parents)) {
        parents[spikelet.part] = spikelet.head;
        heads[spikelet.part] = spikelet.may_lead ? spikelet.head : -1;
    }
    std::vector<Pair> pairs;
    std::vector<std::vector<int>> rivals(count);
    for (const auto& [a, b] : pairs_within(model.near.rivals, homes)) {
        rivals[a].push_back(b);
        rivals[b].push_back(a);
        pairs.push_back(norms[a] >= norms[b] ? Pair{a, b} : Pair{b, a});
    }
    PageBudget pages(*model.session);
    parallel_ranges(std::ssize(pairs), 16, [&](Size begin, Size end) {
        model.session->monitor().poll();
        for (Pair& pair : std::span(pairs).subspan(begin, end - begin)) {
            const auto large = trains.times(pair.large);
            const auto small = trains.times(pair.small);
            pair.distance = distance_of(model, waveforms[pair.large], waveforms[pair.small]);
            if (pair.distance < furthest_merge) {
                pair.joins = (pair.distance < furthest_twin &&
                              !are_two_neurons(model.timing, large, small)) ||
                             are_one_neuron(model.timing, large, small, pair.distance) ||
                             differ_by_reference(model, waveforms, trains, pair.large, pair.small);
                if (const auto epoch = handover(model.timing, large, small); epoch && !pair.joins) {
                    const float shift_um =
                        model.shift_um(model.timing.samples_of(*epoch).begin, homes[pair.large]);
                    pair.joins =
                        distance_of(model,
                                    templates[pair.large].waveform_at(model.motion, shift_um),
                                    templates[pair.small].waveform_at(model.motion, shift_um)) <
                        furthest_handover;
                }
            }
            const auto is_leaked = [&] {
                return std::ranges::count(model.near.neighbours[homes[pair.large]],
                                          homes[pair.small]) > 0 &&
                       distance_in_detail(model, waveforms[pair.large], waveforms[pair.small]) <
                           furthest_leaked &&
                       take_turns(model.timing, large, small);
            };
            if (!pair.joins && (pair.distance < furthest_variant || is_leaked())) {
                // A small neighbour can make a small difference.
                const double least = take_turns(model.timing, large, small)
                                         ? std::min(least_companion, pair.distance / 2)
                                         : least_companion;
                std::vector<std::span<const Size>> others;
                for (const int other : rivals[pair.large]) {
                    if (other != pair.small && parents[other] < 0 &&
                        norms[other] > least * norms[pair.large]) {
                        others.push_back(trains.times(other));
                    }
                }
                pair.joins = is_variant(model.timing, large, small, others);
            }
            pages.touch(static_cast<Size>(large.size_bytes() + small.size_bytes()));
        }
    });

    Units units{std::vector(count, -1), {}};
    units.tremor_um = join_across_tremor(model, waveforms, trains, found, pairs);
    std::vector<int> leaders(count, -1);
    for (int k = 0; k < count; ++k) {
        using enum Dropped::Reason;
        const Size spikes = std::ssize(trains.times(k));
        if (parents[k] >= 0 || spikes < least_members ||
            is_weak(model, norms[k], trains.amplitudes(k))) {
            units.dropped[k] = {parents[k] >= 0          ? echo
                                : spikes < least_members ? rare
                                                         : weak,
                                templates[k].home, spikes, norms[k]};
        } else {
            leaders[k] = k;
        }
    }
    const auto leader_of = [&](int k) {
        while (k >= 0 && leaders[k] != k) {
            k = leaders[k];
        }
        return k;
    };
    std::erase_if(pairs, [](const Pair& pair) { return !pair.joins; });
    std::ranges::stable_sort(pairs, {}, &Pair::distance);
    for (const Pair& pair : pairs) {
        const int a = leader_of(pair.large);
        const int b = leader_of(pair.small);
        if (a >= 0 && b >= 0 && a != b) {
            const bool a_leads = trains.times(a).size() >= trains.times(b).size();
            leaders[a_leads ? b : a] = a_leads ? a : b;
        }
    }
    const auto whole_of = [&](int k) {
        while (parents[k] >= 0) {
            k = parents[k];
        }
        return k;
    };
    // A neuron's spikes that follow another's may have their own template, which is no echo.
    for (const Pair& pair : pairs) {
        for (const auto& [k, twin] :
             {std::pair(pair.large, pair.small), std::pair(pair.small, pair.large)}) {
            if (parents[k] >= 0 && pair.distance < furthest_evoked && leader_of(twin) >= 0 &&
                leader_of(twin) != leader_of(whole_of(k)) &&
                !is_weak(model, norms[k], trains.amplitudes(k))) {
                leaders[k] = twin;
                parents[k] = -1;
                units.dropped.erase(k);
            }
        }
    }
    for (int k = 0; k < count; ++k) {
        if (heads[k] >= 0 && leaders[k] < 0 && leader_of(whole_of(k)) >= 0) {
            leaders[k] = whole_of(k);
            units.dropped.erase(k);
        }
    }
    for (int k = 0; k < count; ++k) {
        if (leaders[k] == k) {
            units.of_template[k] = static_cast<int>(units.templates.size());
            units.templates.push_back(k);
        }
    }
    for (int k = 0; k < count; ++k) {
        units.of_template[k] = leader_of(k) >= 0 ? units.of_template[leader_of(k)] : -1;
    }
    for (auto& [k, dropped] : units.dropped) {
        dropped.part_of = units.of_template[whole_of(k)];
    }
    return units;
}

}  // namespace anysize::spikes
