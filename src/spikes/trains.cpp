#include "spikes/trains.hpp"

#include "spikes/store.hpp"

namespace anysize::spikes {

Trains::Trains(Session& session, Size labels, const std::function<void(const Visit&)>& for_each)
    : starts_(labels + 1) {
    for_each([&](int label, Size /*time*/, float /*amplitude*/) { ++starts_[label + 1]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    times_ = bounded_tensor(session, Type::int64, {spikes()}, "spike trains");
    amplitudes_ = bounded_tensor(session, Type::float32, {spikes()}, "their amplitudes");
    std::vector<Size> next = starts_;
    for_each([&](int label, Size time, float amplitude) {
        times_.as<Size>()[next[label]] = time;
        amplitudes_.as<float>()[next[label]++] = amplitude;
    });
}

std::vector<Size> count_lags(std::span<const Size> a, std::span<const Size> b, Size reach) {
    std::vector<Size> counts((2 * reach) + 1);
    auto first = b.begin();
    for (const Size time : a) {
        while (first != b.end() && *first < time - reach) {
            ++first;
        }
        for (auto other = first; other != b.end() && *other <= time + reach; ++other) {
            ++counts[reach + *other - time];
        }
    }
    return counts;
}

double Violations::surprise() const {
    const auto count = static_cast<double>(seen);
    return count >= expected
               ? 0
               : expected - count - (seen > 0 ? count * std::log(expected / count) : 0);
}

Violations violations(const Timing& timing, std::span<const Size> a, std::span<const Size> b,
                      double blind_ms) {
    constexpr double shoulder_ms = 10;
    constexpr double furthest_ms = 200;
    const Size reach = timing.samples_in(furthest_ms);
    const std::vector<Size> counts = count_lags(a, b, reach);
    const auto between = [&](Size low, Size high) {
        Size sum = 0;
        for (Size lag = low + 1; lag <= high; ++lag) {
            sum += counts[reach - lag] + counts[reach + lag];
        }
        return sum;
    };
    const Size blind = timing.samples_in(blind_ms);
    const Size refractory = timing.samples_in(refractory_ms);
    const Size shoulder = timing.samples_in(shoulder_ms);
    return {between(blind, refractory), static_cast<double>(between(shoulder, reach)) *
                                            (refractory - blind) / (reach - shoulder)};
}

bool are_two_neurons(const Timing& timing, std::span<const Size> a, std::span<const Size> b) {
    constexpr Size least_violations = 4;
    const auto is_clean = [&](std::span<const Size> train) {
        const Violations own = violations(timing, train, train, collision_ms);
        return own.seen <= 0.2 * own.expected;
    };
    const Violations between = violations(timing, a, b, collision_ms);
    return between.seen >= least_violations && between.seen > 0.5 * between.expected &&
           is_clean(a) && is_clean(b);
}

}  // namespace anysize::spikes
