#include "spikes/kept.hpp"

#include "runtime/system/threads.hpp"
#include "spikes/echoes.hpp"

namespace anysize::spikes {
namespace {

bool is_faint(const Model& model, const FoundSpike& spike) {
    constexpr double faint_factor = 1.28;
    return spike.amplitude < faint_factor * model.settings->unit_threshold;
}

/// A small template also matches the largest spikes of neurons that are too small to have their
/// own. Its neuron's spikes scatter evenly around its size, so those that are too large tell how
/// many of the small ones are its own. Gives each template the factor below which most are not.
std::vector<float> least_fills(const Model& model, const Units& units, const Found& found) {
    constexpr int bins = 25;
    constexpr double bin_width = 0.02;
    constexpr int least_bin = 5;
    constexpr double significance = 2;
    constexpr double least_ratio = 1.6;  // of the small ones to the large ones
    const Size count = std::ssize(units.of_template);
    std::vector<float> fills(count);
    Table<Size> small(count, bins);
    Table<Size> large(count, bins);
    found.for_each([&](const FoundSpike& spike, const float* /*features*/) {
        const int bin = std::min(static_cast<int>(std::abs(spike.fill - 1) / bin_width), bins - 1);
        large[spike.source][bin] += spike.fill > 1 ? 1 : 0;
        small[spike.source][bin] += spike.fill < 1 && is_faint(model, spike) ? 1 : 0;
    });
    for (Size k = 0; k < count; ++k) {
        double below = 0;
        double above = 0;
        double best = 0;
        for (int bin = bins - 1; bin >= least_bin; --bin) {
            below += small[k][bin];
            above += large[k][bin];
            if (below - (least_ratio * above) > best &&
                below - above > significance * std::sqrt(below + above)) {
                best = below - (least_ratio * above);
                fills[k] = static_cast<float>(1 - (bin * bin_width));
            }
        }
    }
    return fills;
}

/// Where a unit matches again and again, too soon for any neuron, as it does on an artefact.
std::vector<Interval> find_piles(const Timing& timing, std::span<const Size> times,
                                 std::span<const float> amplitudes) {
    constexpr int least_matches = 5;
    const Size gap = timing.samples_in(collision_ms);
    std::vector<Interval> piles;
    for (std::size_t first = 0, next = 0; first < times.size(); first = next) {
        int matches = 0;
        do {
            matches += amplitudes[next++] > 0 ? 1 : 0;
        } while (next < times.size() && times[next] - times[next - 1] <= gap);
        if (matches >= least_matches) {
            piles.push_back({times[first] - gap, times[next - 1] + gap});
        }
    }
    return piles;
}

/// The one of some stretches, which are in order, that holds a sample, or null.
const Interval* holding(std::span<const Interval> stretches, Size sample) {
    const auto next = std::ranges::upper_bound(stretches, sample, {}, &Interval::end);
    return next != stretches.end() && next->begin <= sample ? &*next : nullptr;
}

}  // namespace

Kept::Kept(const Model& model, const Units& units, const Found& found)
    : model_(&model),
      units_(&units),
      found_(&found),
      templates_(units.templates),
      least_fills_(least_fills(model, units, found)),
      rules_(units.templates.size()) {
    const Timing& timing = model.timing;
    const Trains trains(*model.session, std::ssize(rules_), [&](const Trains::Visit& visit) {
        found.for_each([&](const FoundSpike& spike, const float* /*features*/) {
            if (const int unit = units.of_template[spike.source]; unit >= 0) {
                visit(unit, spike.time, spike.amplitude);
            } else if (const int whole = units.dropped.at(spike.source).part_of; whole >= 0) {
                visit(whole, spike.time, -spike.amplitude);
            }
        });
    });
    PageBudget pages(*model.session);
    parallel_ranges(std::ssize(rules_), 1, [&](Size k, Size /*end*/) {
        const Size length = complex_samples(timing, trains.times(k), trains.amplitudes(k));
        rules_[k].dead_samples = std::max<Size>(length, timing.samples_in(duplicate_ms));
        rules_[k].piles = find_piles(timing, trains.times(k), trains.amplitudes(k));
        ComplexSpikes complex =
            length == 0 ? find_complex_spikes(timing, trains.times(k), trains.amplitudes(k))
                        : ComplexSpikes{};
        if (!complex.spans.empty() && !complex.are_rare) {
            rules_[k].dead_samples = timing.samples_in(soonest_burst_ms);
            rules_[k].complex_unit = static_cast<int>(k);
            rules_[k].complex_spikes = std::move(complex.spans);
        } else if (!model.settings->templates || units.copies.contains(static_cast<int>(k))) {
            rules_[k].complex_spikes = std::move(complex.spans);
        }
        pages.touch(static_cast<Size>(2 * trains.times(k).size_bytes()));
    });
    for (std::size_t k = 0; k < rules_.size(); ++k) {
        if (const auto copy = units.copies.find(static_cast<int>(k)); copy != units.copies.end()) {
            rules_[k].complex_unit = copy->second;
        } else if (!rules_[k].complex_spikes.empty() && rules_[k].complex_unit < 0) {
            rules_[k].complex_unit = static_cast<int>(templates_.size());
            templates_.push_back(units.templates[k]);
        }
    }
}

void Kept::for_each(const std::function<void(int, const FoundSpike&, const float*)>& visit) const {
    std::vector<Size> latest(rules_.size(), -max_int32);
    found_->for_each([&](const FoundSpike& spike, const float* features) {
        const int unit = units_->of_template[spike.source];
        if (unit < 0 || (spike.fill < least_fills_[spike.source] && is_faint(*model_, spike))) {
            return;
        }
        const Rules& rules = rules_[unit];
        const Interval* complex = holding(rules.complex_spikes, spike.time);
        if (spike.time - latest[unit] > rules.dead_samples &&
            holding(rules.piles, spike.time) == nullptr &&
            (complex == nullptr || complex->begin == spike.time)) {
            latest[unit] = spike.time;
            visit(complex != nullptr ? rules.complex_unit : unit, spike, features);
        }
    });
}

}  // namespace anysize::spikes
