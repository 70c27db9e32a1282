// The CT engine from C++. These reach each of its kernels, for the sanitizers.
#include "anysize/ct.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "back_ends.hpp"

namespace anysize::test {
namespace {

using Values = std::vector<float>;

ct::Geometry geometry_of(Size slices, bool tilted) {
    constexpr int views = 12;
    ct::Geometry geometry{.n_voxel = {slices, 19, 21},
                          .d_voxel = {1, 1.1, 0.9},
                          .n_detector = {slices + 9, 33},
                          .d_detector = {1.2, 1.3},
                          .dso = {150},
                          .dsd = {200},
                          .off_detector = {{1, 6}}};
    for (int view = 0; view < views; ++view) {
        geometry.angles.push_back(
            {2 * std::numbers::pi * view / views, tilted ? 0.1 * view : 0, 0});
    }
    return geometry;
}

Shape volume_shape(const ct::Geometry& geometry) {
    return {geometry.n_voxel.begin(), geometry.n_voxel.end()};
}

Shape views_shape(const ct::Geometry& geometry) {
    return {geometry.views(), geometry.n_detector[0], geometry.n_detector[1]};
}

Values random_values(const Shape& shape) {
    std::mt19937 random(shape[0]);
    Values values(shape[0] * shape[1] * shape[2]);
    std::ranges::generate(values, [&] { return std::uniform_real_distribution<float>()(random); });
    return values;
}

Values values_of(const Outcome<Tensor>& outcome) {
    return {outcome.value.as<float>(), outcome.value.as<float>() + outcome.value.size()};
}

double dot(const Values& a, const Values& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double relative_error(Values found, const Values& expected) {
    std::ranges::transform(found, expected, found.begin(), std::minus());
    return std::sqrt(dot(found, found) / dot(expected, expected));
}

class Ct : public OnBothBackEnds {
protected:
    /// Checks `call` against the CPU, whole and split over two devices, and gives its result.
    template <class Call>
    Values checked(const Call& call, Size budget) {
        Values whole = values_of(call(options));
        EXPECT_LT(relative_error(whole, values_of(call(Options{.device = "cpu"}))), 1e-4);
        Options tight = options;
        tight.memory = budget;
        tight.like = parse_profiles("p5000,gtx680");
        const Outcome<Tensor> split = call(tight);
        EXPECT_GT(split.report.tiles, 1);
        EXPECT_LE(split.report.peak_bytes, split.report.planned_bytes);
        EXPECT_LT(relative_error(values_of(split), whole), 1e-5);
        return whole;
    }
};

TEST_P(Ct, MatchedProjectorsAreTransposes) {
    for (const ct::RayModel model : {ct::RayModel::joseph, ct::RayModel::siddon}) {
        const ct::Geometry geometry = geometry_of(14, true);
        const Values x = random_values(volume_shape(geometry));
        const Values y = random_values(views_shape(geometry));
        const Values forward = checked(
            [&](const Options& with) {
                return ct::project(Tensor::borrow(x.data(), volume_shape(geometry)), geometry,
                                   {model}, {}, with);
            },
            50'000);
        const Values back = checked(
            [&](const Options& with) {
                return ct::backproject(Tensor::borrow(y.data(), views_shape(geometry)), geometry,
                                       {model, true}, {}, with);
            },
            50'000);
        EXPECT_NEAR(dot(forward, y) / dot(back, x), 1, 1e-5);
    }
}

TEST_P(Ct, FdkDoesNotDependOnTheSplit) {
    for (const Size slices : {3, 37}) {
        for (const bool tilted : {false, true}) {
            const ct::Geometry geometry = geometry_of(slices, tilted);
            const Values y = random_values(views_shape(geometry));
            checked(
                [&](const Options& with) {
                    return ct::reconstruct(Tensor::borrow(y.data(), views_shape(geometry)),
                                           geometry, {.mask = !tilted}, {}, with);
                },
                150'000);
        }
    }
}

TEST_P(Ct, MethodsWithTvDoNotDependOnTheSplit) {
    const ct::Geometry geometry = geometry_of(2, false);
    const Values y = random_values(views_shape(geometry));
    const Values prior = random_values(volume_shape(geometry));
    const std::vector<ct::ReconstructOptions> cases{
        {.method = "ossart_tv", .iterations = 1, .settings = {{"tviter", 2}}},
        {.method = "os_piccs",
         .iterations = 1,
         .settings = {{"tviter", 2}},
         .prior = Tensor::borrow(prior.data(), volume_shape(geometry))},
        {.method = "irn_tv_cgls", .iterations = 2}};
    for (const ct::ReconstructOptions& how : cases) {
        checked(
            [&](const Options& with) {
                return ct::reconstruct(Tensor::borrow(y.data(), views_shape(geometry)), geometry,
                                       how, {}, with);
            },
            40'000);
    }
}

TEST(CtOptions, ThoseOfAnotherMethodAreRefused) {
    const ct::Geometry geometry = geometry_of(2, false);
    const Tensor views = Tensor::borrow<float>(nullptr, views_shape(geometry));
    const auto plan = [&](const ct::ReconstructOptions& how) {
        return ct::reconstruct(views, geometry, how, {.plan_only = true}, {.device = "cpu"});
    };
    const std::vector<ct::ReconstructOptions> refused{
        {.iterations = 20},
        {.projector = {.matched = true}},
        {.method = "cgls", .filter = ct::Filter::ram_lak},
        {.method = "sirt", .order = ct::SubsetOrder::random}};
    for (const ct::ReconstructOptions& how : refused) {
        EXPECT_THROW(plan(how), InvalidInput);
    }
    EXPECT_NO_THROW(plan({.method = "cgls", .filter = ct::Filter::hann, .start = ct::Start::fdk}));
}

ANYSIZE_ON_BOTH_BACK_ENDS(Ct);

}  // namespace
}  // namespace anysize::test
