// The sorter from C++, on recordings small enough for the sanitizers.
#include <numbers>
#include <random>

#include "anysize/spikes.hpp"
#include "back_ends.hpp"

namespace anysize::test {
namespace {

constexpr int channels = 18;
constexpr int units = 4;
constexpr double rate_hz = 20'000;

/// Two columns of contacts, and neurons of both signs that may drift along them.
struct Simulation {
    std::vector<std::int16_t> samples;
    std::array<std::vector<Size>, units> trains;
    spikes::Recording recording{.rate_hz = rate_hz};

    Simulation(double seconds, double drift_um)
        : samples(static_cast<Size>(seconds * rate_hz) * channels) {
        const Size count = std::ssize(samples) / channels;
        std::mt19937 random(1);
        std::normal_distribution<float> noise(0, 10);
        std::ranges::generate(
            samples, [&] { return static_cast<std::int16_t>(std::lround(noise(random))); });
        for (int c = 0; c < channels; ++c) {
            recording.probe.push_back({c, c % 2 * 24.0F, 20 * std::floor(c / 2.0F)});
        }
        std::uniform_int_distribution<Size> gap(80, 1200);
        for (int unit = 0; unit < units; ++unit) {
            for (Size time = gap(random); time + 40 < count; time += gap(random)) {
                trains[unit].push_back(time);
                add_spike(
                    unit, time,
                    35 + (30 * unit) + (drift_um * ((static_cast<double>(time) / count) - 0.5)));
            }
        }
        recording.parts = {Tensor::borrow(reinterpret_cast<const char*>(samples.data()),
                                          {count, Size{2} * channels})};
    }

    void add_spike(int unit, Size time, double depth_um) {
        for (const spikes::Contact& at : recording.probe) {
            const double distance = std::hypot(at.x_um - (unit % 2 * 24), at.y_um - depth_um);
            const double height =
                (unit == 2 ? 1 : -1) * (130 + (30 * unit)) * std::exp(-distance * distance / 1500);
            for (int s = -10; s < 30; ++s) {
                const double shape =
                    std::exp(-s * s / (6.0 + unit)) - (0.3 * std::exp(-(s - 9) * (s - 9) / 40.0));
                samples[((time + s) * channels) + at.channel] +=
                    static_cast<std::int16_t>(std::lround(height * shape));
            }
        }
    }

    /// The worst of the neurons' accuracies, each with the unit that suits it best.
    [[nodiscard]] double accuracy(const spikes::Sorting& sorting) const {
        double worst = 1;
        for (const std::vector<Size>& train : trains) {
            std::vector<double> hits(sorting.units.size());
            for (Size i = 0; i < sorting.times.size(); ++i) {
                const auto next = std::ranges::lower_bound(train, sorting.times.as<Size>()[i] - 3);
                hits[sorting.labels.as<int>()[i]] +=
                    next != train.end() && *next <= sorting.times.as<Size>()[i] + 3 ? 1 : 0;
            }
            double best = 0;
            for (std::size_t k = 0; k < hits.size(); ++k) {
                best = std::max(best,
                                hits[k] / (std::ssize(train) + sorting.units[k].spikes - hits[k]));
            }
            worst = std::min(worst, best);
        }
        return worst;
    }
};

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
    return {tensor.as<T>(), tensor.as<T>() + tensor.size()};
}

class Spikes : public OnBothBackEnds {};

TEST_P(Spikes, FindsEachNeuronTheSameWayTwice) {
    const Simulation truth(3, 0);
    const spikes::Settings settings{.artifact_threshold = 2000};
    const auto [sorting, report] = spikes::sort(truth.recording, settings, options);
    EXPECT_EQ(std::ssize(sorting.units), units);
    EXPECT_GT(truth.accuracy(sorting), 0.95);
    EXPECT_LE(report.peak_bytes,
              spikes::sort(truth.recording, settings, options, true).report.planned_bytes);
    const spikes::Sorting again = spikes::sort(truth.recording, settings, options).value;
    EXPECT_EQ(values_of<Size>(again.times), values_of<Size>(sorting.times));
    EXPECT_EQ(values_of<float>(again.features), values_of<float>(sorting.features));
}

TEST_P(Spikes, FollowsDrift) {
    const Simulation truth(10, 24);
    const spikes::Sorting sorting = spikes::sort(truth.recording, {}, options).value;
    const std::vector<float> shifts = values_of<float>(sorting.drift_um);
    ASSERT_FALSE(shifts.empty());
    EXPECT_NEAR(shifts.back() - shifts.front(), 24 * 0.8, 4);
    EXPECT_GT(truth.accuracy(sorting), 0.95);
}

/// The neurons' templates, and then random ones that fit nothing. `dense` gets their values.
spikes::Settings with_templates(Size count, std::vector<float>& dense) {
    const spikes::Sorting learnt =
        spikes::sort(Simulation(3, 0).recording, {}, {.device = "cpu"}).value;
    const Size window = learnt.templates.shape[1];
    const Size width = learnt.templates.shape[2];
    dense.resize(count * window * channels);
    std::mt19937 random(2);
    std::generate(dense.begin() + (units * window * channels), dense.end(),
                  [&] { return std::normal_distribution<float>(0, 3)(random); });
    for (Size i = 0; i < learnt.templates.size(); ++i) {
        const int contact =
            learnt.template_contacts.as<int>()[(i / (window * width) * width) + (i % width)];
        if (contact >= 0) {
            dense[(i / width * channels) + contact] = learnt.templates.as<float>()[i];
        }
    }
    spikes::Settings settings{
        .templates = spikes::Templates{Tensor::borrow(dense.data(), {count, window, channels}),
                                       std::vector<int>(channels)}};
    std::iota(settings.templates->channels.begin(), settings.templates->channels.end(), 0);
    return settings;
}

TEST_P(Spikes, MatchesItsOwnTemplates) {
    const Simulation truth(0.15, 0);
    std::vector<float> dense;
    EXPECT_EQ(
        truth.accuracy(spikes::sort(truth.recording, with_templates(units, dense), options).value),
        1);
}

TEST_P(Spikes, MatchesGivenTemplatesInBandsUnderTheLeastBudget) {
    constexpr Size count = 320;
    const Simulation truth(1,
                           0);  // enough to learn a basis, which the random templates would spoil
    std::vector<float> dense;
    const spikes::Settings settings = with_templates(count, dense);
    const auto [whole, report] = spikes::sort(truth.recording, settings, options);
    options.memory = 1;
    options.memory = error_from<DoesNotFit>([&] {
                         spikes::sort(truth.recording, settings, options);
                     }).minimum_bytes();
    const auto [split, split_report] = spikes::sort(truth.recording, settings, options);
    EXPECT_GT(split_report.tiles, 4 * report.tiles);
    EXPECT_LE(split_report.peak_bytes, options.memory);
    EXPECT_EQ(std::ssize(split.units), count);
    EXPECT_GT(truth.accuracy(whole), 0.9);
    EXPECT_GT(truth.accuracy(split), 0.9);
    EXPECT_TRUE(std::ranges::equal(values_of<Size>(split.times), values_of<Size>(whole.times),
                                   [](Size a, Size b) { return std::abs(a - b) <= 1; }));
}

ANYSIZE_ON_BOTH_BACK_ENDS(Spikes);

}  // namespace
}  // namespace anysize::test
