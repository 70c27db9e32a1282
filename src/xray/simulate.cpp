#include "anysize/xray/simulate.hpp"

#include <chrono>
#include <deque>
#include <numeric>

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

Size histories_of(const Scene& scene, const SimulateOptions& how, Size view) {
    const double count = how.histories > 0
                             ? static_cast<double>(how.histories) * scene.views[view].history_factor
                             : unlimited_histories / static_cast<double>(scene.views.size());
    return std::max<Size>(std::llround(count), 1);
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

    Result run() {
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
        const SimulateOptions& how = model_->how;
        session.monitor().begin("Simulating",
                                how.seconds || how.uncertainty ? 0 : model_->histories);
        for (Size first = 0, count = 0; first < views; first += count) {
            const Size most = histories_of(*scene_, how, first);
            for (count = 1; count < std::min(plan_.views, views - first) &&
                            histories_of(*scene_, how, first + count) == most;) {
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
        const int first_channel = model_->forced() ? 1 : 0;
        std::vector<float> errors;
        for (Size pixel = 0; pixel < pixels; ++pixel) {
            Moments total;
            for (int channel = first_channel; channel < channels; ++channel) {
                total.sum += sums_.images[(channel * pixels) + pixel].sum;
                total.squares += sums_.images[(channel * pixels) + pixel].squares;
            }
            if (const Estimate estimate(total, model_->units, static_cast<double>(histories));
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

    void run_group(Size first, Size count, Size most) {
        const auto start = Clock::now();
        const Size pixels = model_->pixels();
        const bool stops = model_->how.seconds || model_->how.uncertainty;
        on_workers([&](Worker& worker) { worker.set_views(first, count); });
        Size done = 0;
        Size goal = stops ? std::clamp(first_per_pixel * pixels, least_first, most_first) : most;
        while ((goal = std::min(goal, most)) > done) {
            Round round{count, done, goal - done};
            on_workers([&](Worker& worker) { worker.run(round); });
            done = goal;
            goal = stops ? static_cast<Size>(goal_after(done, seconds_since(start))) : 0;
        }
        result_.histories.insert(result_.histories.end(), count, done);

        const Panel& panel = model_->setup.panel;
        const double pixel_cm2 = scene_->detector.width_cm * scene_->detector.height_cm /
                                 (Size{panel.rows} * panel.columns);
        float* means = result_.images.as<float>() + (first * planes_);
        float* errors = result_.image_uncertainty.as<float>() + (first * planes_);
        parallel_ranges(count * planes_, grain, [&](Size begin, Size end) {
            for (Size bin = begin; bin < end; ++bin) {
                const Estimate estimate(std::exchange(sums_.images[bin], {}), model_->units,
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
            const Estimate estimate(material_sums[material], model_->units, histories);
            const double mass_g = std::max(result_.material_mass_g[material], 1e-300);
            result_.material_dose.push_back(estimate.mean / mass_g);
            result_.material_dose_uncertainty.push_back(std::sqrt(estimate.variance) / mass_g);
        }
        if (result_.dose) {
            conclude_voxels(histories);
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
    std::deque<Worker> workers_;
};

}  // namespace

Outcome<Result> simulate(const Scene& scene, const SimulateOptions& how, bool plan_only,
                         const Options& options) {
    check(scene, how);
    const Setup setup(scene, how);
    HostTables tables(scene, how.scoring == Scoring::forced && !plan_only);
    Size histories = 0;
    for (Size view = 0; view < std::ssize(scene.views); ++view) {
        histories += histories_of(scene, how, view);
    }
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
        return Simulation(session, scene, model).run();
    });
}

}  // namespace anysize::xray
