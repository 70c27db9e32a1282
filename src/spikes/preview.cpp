#include "spikes/preview.hpp"

#include "spikes/detector.hpp"
#include "spikes/noise.hpp"
#include "spikes/validate.hpp"

namespace anysize::spikes {

std::vector<Interval> preview_sample(const Model& model) {
    constexpr Size stretches = 100;
    constexpr Size most_values = 120'000'000;  // a few seconds of one core
    const Timing& timing = model.timing;
    const Size length = round_up(most_values / (stretches * model.contacts()) + 1, timing.grid());
    return timing.spread(stretches, static_cast<int>(std::min<Size>(length, timing.epoch)));
}

Preview look_at(Model& model, const PassPlan& noise_plan, const PassPlan& peak_plan) {
    const std::vector<Interval> quiet = noise_sample(model);
    const std::vector<Interval> stretches = preview_sample(model);
    for (const Interval& stretch : std::views::join(std::array{quiet, stretches})) {
        require_finite(model, stretch);
    }
    Noise noise = calibrate(model, noise_plan);
    const Interval shown = quiet[(quiet.size() - 1) / 2];
    const Size length = shown.end - shown.begin;
    Preview preview{
        std::move(noise.states), std::move(noise.levels), shown.begin,
        model.session->on_host(Type::float32, {model.contacts(), length}, "cleaned traces")};
    const auto keep = [&](const Lane& lane, const Batch& batch) {
        float* start = preview.cleaned.as<float>() + (batch.own.begin - shown.begin);
        lane.read_rows(batch, [&](int contact, Size first, std::span<const float> values) {
            std::ranges::copy(values, start + (contact * length) + first);
        });
    };
    // The page shows no whitening, so the reference stands in for what that takes out.
    Model steady = model;
    steady.shared_noise.reset();
    run_pass(steady, "Cleaning traces", noise_plan, std::span(&shown, 1), Step::referenced,
             [&](Lane& lane) { return [&](Batch& batch) { keep(lane, batch); }; });
    const auto make_work = [&](Lane& lane) {
        return [&, detector = Detector(lane, Detector::clear)](Batch& batch) {
            for (const Spike& peak : detector.peaks(batch)) {
                preview.peak_times.push_back(batch.origin + peak.time);
                preview.peak_contacts.push_back(peak.contact);
                preview.peak_depths_um.push_back(peak.depth_um);
                preview.peak_heights.push_back(peak.amplitude);
            }
        };
    };
    run_pass(model, "Finding peaks", peak_plan, stretches, Step::flattened, make_work, 1);
    return preview;
}

}  // namespace anysize::spikes
