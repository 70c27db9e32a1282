#include "anysize/xray/simulate.hpp"

#include <chrono>
#include <deque>
#include <numeric>
#include <span>

#include "runtime/threads.hpp"
#include "runtime/transfer.hpp"
#include "xray/checks.hpp"
#include "xray/worker.hpp"

namespace anysize::xray {
namespace {

/// Over all views, for a run that sets no limit.
constexpr double unlimited_histories = 1e13;
/// A run that stops by itself starts with so many histories for each pixel, within these limits.
constexpr Size first_per_pixel = 16;
constexpr Size least_first = 10'000;
constexpr Size most_first = 1'000'000;
constexpr Size grain = 1 << 16;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The most for each view.
std::vector<Size> histories_of(const Scene& scene, const SimulateOptions& how) {
    double factors = 1e-9;
    std::ranges::for_each(scene.views, [&](const View& view) { factors += view.history_factor; });
    const double each =
        how.histories > 0 ? static_cast<double>(how.histories) : unlimited_histories / factors;
    std::vector<Size> counts;
    counts.reserve(scene.views.size());
    for (const View& view : scene.views) {
        counts.push_back(std::max<Size>(std::llround(each * view.history_factor), 1));
    }
    return counts;
}

/// A history scores at most its energy, or a few times that with forced weights.
Units units_for(double histories, double most_ev) {
    const auto fitting = [&](double most_score) {
        return std::ldexp(1.0F, std::min(std::ilogb(0x1p63 / (histories * most_score)), 16));
    };
    return {fitting(4 * most_ev), fitting(16 * most_ev * most_ev)};
}

struct Estimate {
    double mean = 0;
    double variance = 0;  ///< Of the mean.

    Estimate(const Moments& moments, const Units& units, double histories)
        : mean(static_cast<double>(moments.sum) / units.per_ev / histories),
          variance(std::max((static_cast<double>(moments.squares) / units.per_ev2 / histories) -
                                (mean * mean),
                            0.0) /
                   histories) {}
};

class Simulation {
public:
    Simulation(Session& session, const Scene& scene, const Model& model)
        : session_(&session),
          scene_(&scene),
          model_(&model),
          plan_(plan_for(model, session.slot(), session.budget_bytes())),
          planes_(channels * model.pixels()) {
        const Shape images{std::ssize(scene.views), channels, model.setup.panel.rows,
                           model.setup.panel.columns};
        result_.images = session.new_result(Type::float32, images, "the images");
        result_.image_uncertainty = session.new_result(Type::float32, images, "their uncertainty");
        image_sums_ = session.on_host(Type::int64, {plan_.views, planes_, 2}, "the images' sums");
        if (model.region_bins() > 0) {
            const Shape dose{model.region.shape.z, model.region.shape.y, model.region.shape.x};
            result_.dose = session.new_result(Type::float32, dose, "the dose");
            result_.dose_uncertainty = session.new_result(Type::float32, dose, "its uncertainty");
            dose_sums_ = session.on_host(Type::int64, {model.region_bins(), 2}, "the doses' sums");
        }
    }

    Result run(const std::vector<Size>& limits) {
        Session& session = *session_;
        const Size views = std::ssize(scene_->views);
        const Size bricks = plan_.bricks(*model_);
        session.count("bricks", bricks);
        session.count("voxel_bytes", model_->phantom.count() * model_->phantom.voxels.coding.bytes);
        if (!session.stage(plan_.buffers(*model_), session.devices(), bricks * session.devices())) {
            return result_;
        }
        std::vector<Moments> material_sums(model_->material_bins());
        sums_ = {image_sums_.as<Moments>(), material_sums.data(), dose_sums_.as<Moments>(), {}};
        for (int device = 0; device < session.devices(); ++device) {
            workers_.emplace_back(session, session.job().device(device), *model_, plan_, sums_);
        }
        session.monitor().begin("Simulating", stops_by_rule(model_->how) ? 0 : model_->histories);
        for (Size first = 0, count = 0; first < views; first += count) {
            const Size most = limits[first];
            for (count = 1;
                 count < std::min(plan_.views, views - first) && limits[first + count] == most;) {
                ++count;
            }
            run_group(first, count, most);
        }
        on_workers([](Worker& worker) { worker.finish(); });
        conclude(material_sums);
        return result_;
    }

private:
    void on_workers(const std::function<void(Worker&)>& work) {
        session_->job().on_devices(session_->devices(),
                                   [&](int index, Device& /*device*/) { work(workers_[index]); });
    }

    /// Of the one view that is running.
    [[nodiscard]] double median_uncertainty(Size histories) const {
        const Size pixels = model_->pixels();
        const int first_channel = model_->forced() && !model_->how.flat_field ? 1 : 0;
        std::vector<float> errors;
        for (Size pixel = 0; pixel < pixels; ++pixel) {
            Moments total;
            for (int channel = first_channel; channel < channels; ++channel) {
                total.sum += sums_.images[(channel * pixels) + pixel].sum;
                total.squares += sums_.images[(channel * pixels) + pixel].squares;
            }
            if (const Estimate estimate(total, image_units_, static_cast<double>(histories));
                total.sum > 0) {
                errors.push_back(static_cast<float>(std::sqrt(estimate.variance) / estimate.mean));
            }
        }
        if (errors.empty()) {  // a dark image, once it has had a fair chance
            return histories >= 8 * most_first ? 0 : 1;
        }
        const auto middle = errors.begin() + (std::ssize(errors) / 2);
        std::ranges::nth_element(errors, middle);
        return *middle;
    }

    /// How many histories a view should have after its next round, or no more than it has.
    [[nodiscard]] double goal_after(Size histories, double seconds) const {
        const SimulateOptions& how = model_->how;
        double growth = 8;
        if (how.seconds) {
            growth = std::min(growth, seconds < 0.95 * *how.seconds ? *how.seconds / seconds : 0);
        }
        if (how.uncertainty) {
            const double excess = median_uncertainty(histories) / *how.uncertainty;
            growth = std::min(growth, excess > 1 ? 1.05 * excess * excess : 0);
        }
        return growth * static_cast<double>(histories);
    }

    /// Images are tallied in the finest units that their histories so far allow, since a forced
    /// score can be tiny.
    void run_round(Size count, Size done, Size goal, bool tallies_dose) {
        const Units units = units_for(static_cast<double>(goal), model_->tables.most_ev);
        if (done > 0) {
            const auto coarser = [](Count sum, float from, float to) {
                const int bits = std::ilogb(from / to);
                return (sum + ((Count{1} << bits) / 2)) >> bits;
            };
            for (Moments& sum : std::span(sums_.images, count * planes_)) {
                sum = {coarser(sum.sum, image_units_.per_ev, units.per_ev),
                       coarser(sum.squares, image_units_.per_ev2, units.per_ev2)};
            }
        }
        image_units_ = units;
        Round round{count, done, goal - done, units, tallies_dose};
        on_workers([&](Worker& worker) { worker.run(round); });
        dose_histories_ += tallies_dose ? count * (goal - done) : 0;
    }

    /// Runs one view until its rule stops it. The doses must not lean towards the views that take
    /// longest, so each adds as many histories to them as the first did, and more only to its
    /// image.
    Size run_to_rule(Size most) {
        const auto start = Clock::now();
        Size done = 0;
        Size goal = std::clamp(first_per_pixel * model_->pixels(), least_first, most_first);
        if (exposure_) {
            goal = std::max<Size>(std::llround(*exposure_ * static_cast<double>(most)), 1);
        }
        while ((goal = std::min(goal, most)) > done) {
            run_round(1, done, goal, !exposure_ || done == 0);
            done = goal;
            goal = exposure_ && !model_->how.uncertainty
                       ? 0
                       : static_cast<Size>(goal_after(done, seconds_since(start)));
        }
        if (!exposure_ && most > 1 && !model_->how.flat_field) {
            exposure_ = static_cast<double>(done) / static_cast<double>(most);
        }
        return done;
    }

    void run_group(Size first, Size count, Size most) {
        const auto start = Clock::now();
        on_workers([&](Worker& worker) { worker.set_views(first, count); });
        Size done = most;
        if (stops_by_rule(model_->how)) {
            done = run_to_rule(most);
        } else {
            run_round(count, 0, most, true);
        }
        result_.histories.insert(result_.histories.end(), count, done);

        const Panel& panel = model_->setup.panel;
        const double pixel_cm2 = scene_->detector.width_cm * scene_->detector.height_cm /
                                 (Size{panel.rows} * panel.columns);
        float* means = result_.images.as<float>() + (first * planes_);
        float* errors = result_.image_uncertainty.as<float>() + (first * planes_);
        parallel_ranges(count * planes_, grain, [&](Size begin, Size end) {
            for (Size bin = begin; bin < end; ++bin) {
                const Estimate estimate(std::exchange(sums_.images[bin], {}), image_units_,
                                        static_cast<double>(done));
                means[bin] = static_cast<float>(estimate.mean / pixel_cm2);
                errors[bin] = static_cast<float>(std::sqrt(estimate.variance) / pixel_cm2);
            }
        });
        trace_group(first, count, means, errors);
        for (Size view = 0; view < count; ++view) {
            const float* image = means + (view * planes_);
            result_.energy.detected += std::accumulate(image, image + planes_, 0.0) * pixel_cm2 *
                                       static_cast<double>(done);
        }
        drop_pages(*session_, result_.images);
        drop_pages(*session_, result_.image_uncertainty);
        result_.transport_seconds += seconds_since(start);
    }

    void trace_group(Size first, Size count, float* means, float* errors) {
        if (plan_.traced_pixels == 0) {
            return;
        }
        const Size pieces = ceil_div(model_->pixels(), plan_.traced_pixels);
        std::atomic<Size> taken = 0;
        on_workers([&](Worker& worker) {
            for (Size task = taken++; task < count * pieces; task = taken++) {
                const Size view = task / pieces;
                const Size pixel = task % pieces * plan_.traced_pixels;
                const Size bin = (view * planes_) + pixel;
                if (model_->setup.views[first + view].traces_primaries) {
                    worker.trace(static_cast<int>(view), pixel,
                                 std::min(plan_.traced_pixels, model_->pixels() - pixel),
                                 means + bin, errors + bin);
                }
            }
        });
    }

    void conclude_voxels(double histories) {
        const PackedPhantom& phantom = model_->phantom;
        const DoseRegion& region = model_->region;
        const Size width = region.shape.x;
        parallel_ranges(
            model_->region_bins() / width, ceil_div(grain, width), [&](Size begin, Size end) {
                session_->monitor().poll();
                for (Size row = begin; row < end; ++row) {
                    const Size first = phantom.voxels.number_of(
                        {region.corner.x, region.corner.y + static_cast<int>(row % region.shape.y),
                         region.corner.z + static_cast<int>(row / region.shape.y)});
                    for (Size bin = row * width; bin < (row + 1) * width; ++bin) {
                        if (sums_.voxel_dose[bin].sum > 0) {
                            const Estimate estimate(sums_.voxel_dose[bin], model_->units,
                                                    histories);
                            const double mass_g =
                                phantom.at(first + bin - (row * width)).density * phantom.voxel_cm3;
                            result_.dose->as<float>()[bin] =
                                static_cast<float>(estimate.mean / mass_g);
                            result_.dose_uncertainty->as<float>()[bin] =
                                static_cast<float>(std::sqrt(estimate.variance) / mass_g);
                        }
                    }
                }
                const std::array<const Tensor*, 4> used{&dose_sums_, &phantom.codes, &*result_.dose,
                                                        &*result_.dose_uncertainty};
                std::ranges::for_each(used,
                                      [&](const Tensor* part) { drop_pages(*session_, *part); });
            });
    }

    void conclude(const std::vector<Moments>& material_sums) {
        const Size total =
            std::accumulate(result_.histories.begin(), result_.histories.end(), Size{0});
        const auto histories = static_cast<double>(total);
        const auto mean = [&](Count sum) {
            return Estimate({sum, 0}, model_->units, histories).mean;
        };
        result_.energy = {mean(sums_.counters.emitted), mean(sums_.counters.absorbed),
                          mean(sums_.counters.escaped), result_.energy.detected / histories};
        result_.material_mass_g = model_->phantom.mass_g;
        for (std::size_t material = 0; material < material_sums.size(); ++material) {
            const Estimate estimate(material_sums[material], model_->units,
                                    static_cast<double>(dose_histories_));
            const double mass_g = std::max(result_.material_mass_g[material], 1e-300);
            result_.material_dose.push_back(estimate.mean / mass_g);
            result_.material_dose_uncertainty.push_back(std::sqrt(estimate.variance) / mass_g);
        }
        if (result_.dose) {
            conclude_voxels(static_cast<double>(dose_histories_));
        }
        const Worker& slowest =
            *std::ranges::max_element(workers_, {}, &Worker::longest_launch_seconds);
        session_->count("launches", slowest.launches());
        session_->count("histories", total);
        session_->count("longest_launch_us", std::llround(1e6 * slowest.longest_launch_seconds()));
    }

    Session* session_;
    const Scene* scene_;
    const Model* model_;
    Plan plan_;
    Size planes_;  ///< A view's bins.
    Result result_;
    Tensor image_sums_;
    Tensor dose_sums_;
    Sums sums_;
    Units image_units_;
    /// The part of its limit that the first view ran before it stopped.
    std::optional<double> exposure_;
    Size dose_histories_ = 0;
    std::deque<Worker> workers_;
};

}  // namespace

Outcome<Result> simulate(const Scene& scene, const SimulateOptions& how, bool plan_only,
                         const Options& options) {
    check(scene, how);
    const Setup setup(scene, how);
    HostTables tables(scene, how.scoring == Scoring::forced && !plan_only);
    const std::vector<Size> asked = histories_of(scene, how);
    std::vector<Size> limits = asked;
    for (std::size_t view = 0; how.flat_field && view < limits.size(); ++view) {
        if (setup.views[view].traces_primaries) {  // Its histories only give the energy balance.
            limits[view] = std::min(limits[view], least_first);
        }
    }
    const Size histories = std::accumulate(limits.begin(), limits.end(), Size{0});
    DoseRegion region;
    if (how.dose && !how.flat_field) {
        const auto index = [](const std::array<Size, 3>& zyx) {
            return Index{static_cast<int>(zyx[2]), static_cast<int>(zyx[1]),
                         static_cast<int>(zyx[0])};
        };
        region = {index(how.dose->first), index(how.dose->shape)};
    }
    std::vector<Tensor> operands{scene.phantom.labels};
    if (scene.phantom.densities) {
        operands.push_back(*scene.phantom.densities);
    }
    const Output output{.place = Place::host, .plan_only = plan_only};
    return run("This simulation", operands, output, options, [&](Session& session) {
        const PackedPhantom phantom(session, how.flat_field ? nullptr : &scene.phantom,
                                    setup.origin, tables);
        const Units units = units_for(static_cast<double>(histories), tables.most_ev);
        const Model model{how, setup, tables, phantom, units, region, histories};
        Result result = Simulation(session, scene, model).run(limits);
        if (!stops_by_rule(how)) {
            result.histories = asked;
        }
        return result;
    });
}

}  // namespace anysize::xray
