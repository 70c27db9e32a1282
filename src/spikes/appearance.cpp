#include "spikes/appearance.hpp"

#include "spikes/store.hpp"

namespace anysize::spikes {
namespace {

constexpr float far_um = 65;
constexpr float adjacent_um = 35;
constexpr float lobe_share = 0.45F;  ///< Of the peak.
/// A waveform that swings about as far each way may be ringing, whose outer lobes are lower.
constexpr float even_swing = 0.85F;
constexpr float ringing_share = 0.33F;

/// The home's waveform's multiple on each of its neighbours, in the recording's units. Whitening
/// sharpens footprints, so it is undone, by least squares on those contacts.
std::vector<double> unwhitened_sizes(const Model& model, const Waveform& waveform) {
    constexpr double ridge = 1e-3;
    const std::span<const int> near = listed(model.near.neighbours[waveform.home]);
    const Size count = std::ssize(near);
    Table<double> normal(count, count);
    std::vector<double> right(count);
    for (int n = 0; n < count; ++n) {
        const std::span<const int> sources = listed(model.whitening.contacts[near[n]]);
        std::vector<double> row(count);
        for (std::size_t i = 0; i < sources.size(); ++i) {
            if (const auto found = std::ranges::find(near, sources[i]); found != near.end()) {
                row[found - near.begin()] =
                    model.whitening.weights[near[n]][i] * model.levels[waveform.home];
            }
        }
        const double size = dot(waveform.on(n), waveform.on(0));
        for (Size a = 0; a < count; ++a) {
            right[a] += row[a] * size;
            for (Size b = 0; b < count; ++b) {
                normal.values[(a * count) + b] += row[a] * row[b];
            }
        }
        normal[n][n] += ridge;
    }
    return solve(std::move(normal), std::move(right));
}

}  // namespace

void measure_extent(const Model& model, const Waveform& waveform, Unit& unit) {
    constexpr std::size_t least_dense = 9;  // contacts: more than a bundle of wires has
    const std::span<const int> near = listed(model.near.neighbours[waveform.home]);
    if (near.size() < 3) {
        return;
    }
    std::vector<double> sizes = unwhitened_sizes(model, waveform);
    std::vector<float> far;
    int adjacent = 0;
    for (std::size_t n = 0; n < near.size(); ++n) {
        const float gap = distance_um(model.probe()[near[0]], model.probe()[near[n]]);
        adjacent += n > 0 && gap <= adjacent_um ? 1 : 0;
        if (gap >= far_um) {
            far.push_back(static_cast<float>(sizes[n]));
        }
    }
    // On a small probe a spike moves the reference, which puts its inverse on every contact.
    if (model.referenced && !far.empty()) {
        const float offset = std::min(std::reduce(far.begin(), far.end()) / std::ssize(far), 0.0F);
        std::ranges::for_each(far, [&](float& size) { size -= offset; });
        std::ranges::for_each(sizes, [&](double& size) { size -= offset; });
    }
    const double inverted = -std::ranges::min(sizes);
    std::ranges::for_each(sizes, [](double& size) { size = std::abs(size); });
    std::ranges::sort(sizes, std::greater());
    if (far.size() >= 2 && sizes[0] > 0) {
        const double far_size = std::sqrt(dot(far, far) / std::ssize(far));
        unit.spread = static_cast<float>(std::max(far_size, inverted) / sizes[0]);
    }
    if (adjacent >= 2 && near.size() >= least_dense && sizes[0] > 0) {
        unit.footprint = static_cast<float>(sizes[1] / sizes[0]);
    }
}

void measure_far_parts(const Model& model, Sorting& sorting) {
    for (const Dropped& part : sorting.dropped) {
        if (part.reason != Dropped::Reason::echo || part.part_of < 0) {
            continue;
        }
        Unit& unit = sorting.units[part.part_of];
        if (2 * part.spikes > unit.spikes && unit.spikes > 0 &&
            distance_um(model.probe()[part.contact], model.probe()[unit.contact]) >
                model.settings->radius_um) {
            unit.spread = std::hypot(unit.spread, part.amplitude / unit.amplitude);
        }
    }
}

void measure_shape(const Timing& timing, std::span<const float> samples, Unit& unit) {
    const auto top = std::ranges::max_element(samples, {}, [](float x) { return std::abs(x); });
    if (*top == 0) {
        return;
    }
    float opposite = 0;
    float bend = 0;
    for (std::size_t i = 1; i + 1 < samples.size(); ++i) {
        opposite = std::max(opposite, -samples[i] / *top);
        bend =
            std::max(bend, std::abs((samples[i - 1] - (2 * samples[i]) + samples[i + 1]) / *top));
    }
    unit.abruptness = std::sqrt(bend) * dot(samples, samples) / (*top * *top);
    const float share = opposite > even_swing ? ringing_share : lobe_share;
    unit.lobes = 0;
    float sign = 0;
    for (const float value : samples) {
        if (std::abs(value / *top) > share && value * sign <= 0) {
            unit.lobes += 1;
            sign = value;
        }
    }
    float width = 0;
    for (const int step : {-1, 1}) {
        for (Size i = top - samples.begin(); i + step >= 0 && i + step < std::ssize(samples);
             i += step) {
            const float here = samples[i] / *top;
            const float next = samples[i + step] / *top;
            width += next < 0.5F ? (here - 0.5F) / (here - next) : 1;
            if (next < 0.5F) {
                break;
            }
        }
    }
    unit.width_ms = static_cast<float>(1e3 * width / timing.rate_hz);
}

void measure_synchrony(const Model& model, std::span<const Size> in_artefacts, Sorting& sorting) {
    constexpr Size flank_begin = 3;  // samples, where the same instant is within 1
    constexpr Size flank_end = 5;
    const Size* times = sorting.times.as<Size>();
    const int* labels = sorting.labels.as<int>();
    const Size count = sorting.times.size();
    const auto is_witness = [&](const Unit& own, const Unit& other) {
        const Contact& a = model.probe()[own.contact];
        const Contact& b = model.probe()[other.contact];
        return 2 * other.amplitude > own.amplitude &&
               (a.shank != b.shank || distance_um(a, b) > model.settings->radius_um);
    };
    std::vector<Size> shared(sorting.units.size());
    PageBudget pages(*model.session);
    for (Size i = 0, first = 0; i < count; ++i) {
        while (times[i] - times[first] > flank_end) {
            ++first;
        }
        int balance = 0;
        for (Size j = first; j < count && times[j] - times[i] <= flank_end; ++j) {
            const Size lag = std::abs(times[j] - times[i]);
            if (is_witness(sorting.units[labels[i]], sorting.units[labels[j]])) {
                balance += (lag <= 1 ? 1 : 0) - (lag >= flank_begin ? 1 : 0);
            }
        }
        shared[labels[i]] += balance > 0 ? 1 : 0;
        if (i % kib == 0) {
            model.session->monitor().poll();
            pages.touch(kib * Size{sizeof(Size) + sizeof(int)});
        }
    }
    for (std::size_t k = 0; k < shared.size(); ++k) {
        sorting.units[k].synchrony = static_cast<float>(std::max(shared[k], in_artefacts[k])) /
                                     std::max<Size>(sorting.units[k].spikes, 1);
    }
}

}  // namespace anysize::spikes
