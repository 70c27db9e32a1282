#include "spikes/layout.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "runtime/system/threads.hpp"
#include "spikes/kernels/scores.hpp"

namespace anysize::spikes {
namespace {

constexpr double epoch_seconds = 2;
constexpr Size contacts_per_task = 64;

/// Contacts by shank, then depth, then x.
std::vector<int> along_probe(std::span<const Contact> probe) {
    std::vector<int> order(probe.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, {}, [&](int c) { return std::tuple(probe[c].shank, probe[c].y_um, probe[c].x_um); });
    return order;
}

Table<int> padded(const std::vector<std::vector<int>>& lists, Size width) {
    Table<int> table(std::ssize(lists), width, -1);
    for (Size row = 0; row < table.rows; ++row) {
        std::ranges::copy(lists[row], table[row].begin());
    }
    return table;
}

Size widest(const Table<int>& table) {
    Size width = 1;
    for (Size row = 0; row < table.rows; ++row) {
        width = std::max(width, std::ssize(listed(table[row])));
    }
    return width;
}

}  // namespace

Timing::Timing(const Recording& recording, const Settings& settings)
    : rate_hz(recording.rate_hz),
      range(settings.range.value_or(Interval{0, spikes::samples_of(recording)})),
      window(settings.templates
                 ? static_cast<int>(settings.templates->waveforms.shape[1])
                 : std::max(samples_in(settings.waveform_ms.value_or(usual_waveform_ms)) | 1,
                            least_window)),
      before(window / 3),
      lags(static_cast<int>(round_up(Size{2} * window, Scores::lag_step))),
      segment(2 * lags),
      // Its slowest pole decays by e in 1 / (pi f), and so by 1e-7 in 16 times that.
      settle(static_cast<int>(
          round_up(samples_in(16e3 / (std::numbers::pi * settings.highpass_hz)), 8))),
      halo(static_cast<int>(round_up(settle + (Size{2} * window), segment)) + segment),
      epoch(static_cast<int>(round_up(samples_in(epoch_seconds * 1e3), Size{4} * segment))) {}

int Timing::samples_in(double milliseconds) const {
    return std::max(static_cast<int>(std::lround(milliseconds * rate_hz / 1e3)), 1);
}

Size Timing::epochs() const { return ceil_div(range.end - range.begin, epoch); }

Interval Timing::samples_of(Size index) const {
    return {range.begin + (index * epoch),
            std::min(range.begin + ((index + 1) * epoch), range.end)};
}

std::vector<Interval> Timing::spread(Size count, int length) const {
    const Size per_epoch = std::max(epoch / length, 1);
    const Interval last = samples_of(epochs() - 1);
    const Size places =
        ((epochs() - 1) * per_epoch) + std::min(ceil_div(last.end - last.begin, length), per_epoch);
    count = std::min(count, places);
    std::vector<Interval> stretches;
    for (Size i = 0; i < count; ++i) {
        const Size place = ((2 * i) + 1) * places / (2 * count);
        const Interval whole = samples_of(place / per_epoch);
        const Size begin = whole.begin + (place % per_epoch * length);
        stretches.push_back({begin, std::min(begin + length, whole.end)});
    }
    return stretches;
}

float distance_um(const Contact& a, const Contact& b) {
    const float x = a.x_um - b.x_um;
    const float y = a.y_um - b.y_um;
    return std::sqrt((x * x) + (y * y));
}

std::span<const int> listed(std::span<const int> padded) {
    return padded.first(std::ranges::find(padded, -1) - padded.begin());
}

Table<int> nearest_contacts(std::span<const Contact> probe, const std::vector<bool>& usable,
                            int most, double radius_um) {
    const std::vector<int> order = along_probe(probe);
    const Size count = std::ssize(order);
    Table<int> table(count, most, -1);
    parallel_ranges(count, contacts_per_task, [&](Size begin, Size end) {
        for (Size place = begin; place < end; ++place) {
            const int own = order[place];
            // The nearest so far, as a heap. The walk ends where depth alone is too far.
            std::vector<std::pair<float, int>> heap{{-1.0F, own}};
            for (const int step : {-1, 1}) {
                for (Size i = place + step; usable[own] && i >= 0 && i < count; i += step) {
                    const Contact& other = probe[order[i]];
                    const double limit = std::ssize(heap) < most ? radius_um : heap.front().first;
                    if (other.shank != probe[own].shank ||
                        std::abs(other.y_um - probe[own].y_um) > limit) {
                        break;
                    }
                    if (const float gap = distance_um(probe[own], other);
                        usable[order[i]] && gap <= limit) {
                        heap.emplace_back(gap, order[i]);
                        std::ranges::push_heap(heap);
                    }
                    if (std::ssize(heap) > most) {
                        std::ranges::pop_heap(heap);
                        heap.pop_back();
                    }
                }
            }
            std::ranges::sort(heap);
            if (usable[own]) {
                std::ranges::copy(std::views::values(heap), table[own].begin());
            }
        }
    });
    return table;
}

Neighbourhoods::Neighbourhoods(std::span<const Contact> probe, const std::vector<bool>& is_usable,
                               double radius_um)
    : close_counts(probe.size()), places(probe.size()) {
    const int count = static_cast<int>(probe.size());
    // Bad contacts leave gaps in the lists, and bring no others within reach.
    const Table<int> all =
        nearest_contacts(probe, std::vector(count, true), most_neighbours, radius_um);
    std::vector<std::vector<int>> lists(count);
    std::vector<std::vector<int>> listed_by(count);
    for (int c = 0; c < count; ++c) {
        for (const int other : is_usable[c] ? listed(all[c]) : std::span<const int>()) {
            if (is_usable[other]) {
                lists[c].push_back(other);
                listed_by[other].push_back(c);
                close_counts[c] += distance_um(probe[c], probe[other]) <= 0.6 * radius_um ? 1 : 0;
            }
        }
        if (is_usable[c]) {
            usable.push_back(c);
        }
    }
    neighbours = padded(lists, widest(all));
    Size width = 1;
    std::vector<int> seen_from(count, -1);
    for (int c = 0; c < count; ++c) {
        lists[c].clear();
        for (const int shared : listed(neighbours[c])) {
            for (const int other : listed_by[shared]) {
                if (std::exchange(seen_from[other], c) != c) {
                    lists[c].push_back(other);
                }
            }
        }
        width = std::max(width, std::ssize(lists[c]));
    }
    rivals = padded(lists, width);
    const std::vector<int> order = along_probe(probe);
    for (int place = 0; place < count; ++place) {
        places[order[place]] = place;
    }
}

std::vector<int> Neighbourhoods::match(int to, int from) const {
    std::vector<int> result(width(), -1);
    const std::span<const int> theirs = listed(neighbours[from]);
    for (int n = 0; n < width(); ++n) {
        if (const auto found = std::ranges::find(theirs, neighbours[to][n]);
            found != theirs.end()) {
            result[n] = static_cast<int>(found - theirs.begin());
        }
    }
    return result;
}

Size samples_of(const Recording& recording) {
    Size total = 0;
    for (const Tensor& part : recording.parts) {
        total = checked_add(total, part.shape[0]);
    }
    return total;
}

int sample_bytes(SampleType type) {
    return type == SampleType::int16 || type == SampleType::uint16 ? 2 : 4;
}

int columns_of(const Recording& recording) {
    return static_cast<int>(recording.parts.front().shape[1] / sample_bytes(recording.type));
}

}  // namespace anysize::spikes
