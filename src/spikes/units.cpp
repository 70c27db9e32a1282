#include "spikes/units.hpp"

#include "runtime/threads.hpp"
#include "spikes/trains.hpp"

namespace anysize::spikes {
namespace {

constexpr double least_echo_share = 0.3;
constexpr double furthest_merge = 0.6;  ///< The distance of two templates, over the larger norm.

/// The share of b's spikes that come at one lag from a spike of a.
double echo_share(const Timing& timing, std::span<const Size> a, std::span<const Size> b) {
    const std::vector<Size> counts = count_lags(a, b, timing.window);
    const Size width = timing.samples_in(0.3);
    Size most = 0;
    for (Size first = 0; first + width <= std::ssize(counts); ++first) {
        most = std::max(most, std::reduce(counts.begin() + first, counts.begin() + first + width));
    }
    return static_cast<double>(most) / std::max<Size>(std::ssize(b), 1);
}

/// The less alike two templates are, the more surely their spikes must avoid each other.
bool are_one_neuron(const Timing& timing, std::span<const Size> a, std::span<const Size> b,
                    double distance) {
    const Violations between = violations(timing, a, b, collision_ms);
    return between.seen < 0.25 * between.expected && between.surprise() > 4 + (20 * distance);
}

struct Pair {
    int large;  ///< In norm.
    int small;
    float cosine = 0;
    bool echoes = false;
    bool refractory = false;
};

}  // namespace

Units choose_units(const Model& model, std::span<const Template> templates, const Found& found) {
    const int count = static_cast<int>(templates.size());
    const Trains trains(*model.session, count, [&](const Trains::Visit& visit) {
        found.for_each([&](const FoundSpike& spike, const float* /*features*/) {
            visit(spike.source, spike.time, spike.amplitude);
        });
    });
    std::vector<Waveform> waveforms;
    std::vector<float> norms;
    std::vector<int> homes;
    for (const Template& one : templates) {
        waveforms.push_back(one.usual(model.motion));
        norms.push_back(std::sqrt(dot(waveforms.back().values, waveforms.back().values)));
        homes.push_back(one.home);
    }
    std::vector<Pair> pairs;
    for (const auto& [a, b] : pairs_within(model.near.rivals, homes)) {
        pairs.push_back(norms[a] >= norms[b] ? Pair{a, b} : Pair{b, a});
    }
    PageBudget pages(*model.session);
    parallel_ranges(std::ssize(pairs), 16, [&](Size begin, Size end) {
        model.session->monitor().poll();
        for (Pair& pair : std::span(pairs).subspan(begin, end - begin)) {
            const auto large = trains.times(pair.large);
            const auto small = trains.times(pair.small);
            pair.echoes = echo_share(model.timing, large, small) > least_echo_share;
            pair.cosine = compare(model, waveforms[pair.large], waveforms[pair.small]).cosine;
            const double ratio = norms[pair.small] / norms[pair.large];
            const double distance =
                std::sqrt(std::max(1 + (ratio * ratio) - (2 * ratio * pair.cosine), 0.0));
            pair.refractory =
                distance < furthest_merge && are_one_neuron(model.timing, large, small, distance);
            pages.touch(static_cast<Size>(large.size_bytes() + small.size_bytes()));
        }
    });

    std::vector<int> leaders(count);
    for (int k = 0; k < count; ++k) {
        const bool kept = norms[k] >= model.settings->unit_threshold &&
                          std::ssize(trains.times(k)) >= least_members;
        leaders[k] = kept ? k : -1;
    }
    for (const Pair& pair : pairs) {
        leaders[pair.small] = pair.echoes ? -1 : leaders[pair.small];
    }
    const auto leader_of = [&](int k) {
        while (k >= 0 && leaders[k] != k) {
            k = leaders[k];
        }
        return k;
    };
    std::erase_if(pairs, [](const Pair& pair) { return !pair.refractory; });
    std::ranges::stable_sort(pairs, std::greater(), &Pair::cosine);
    for (const Pair& pair : pairs) {
        const int a = leader_of(pair.large);
        const int b = leader_of(pair.small);
        if (a >= 0 && b >= 0 && a != b) {
            const bool a_leads = trains.times(a).size() >= trains.times(b).size();
            leaders[a_leads ? b : a] = a_leads ? a : b;
        }
    }
    Units units{std::vector(count, -1), {}};
    for (int k = 0; k < count; ++k) {
        if (leaders[k] == k) {
            units.of_template[k] = static_cast<int>(units.templates.size());
            units.templates.push_back(k);
        }
    }
    for (int k = 0; k < count; ++k) {
        units.of_template[k] = leader_of(k) >= 0 ? units.of_template[leader_of(k)] : -1;
    }
    return units;
}

}  // namespace anysize::spikes
