// From raw counts to a measured volume, in C++ alone.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "anysize/ct.hpp"
#include "back_ends.hpp"

namespace anysize::ct {
namespace {

class SimulatedScan : public test::OnBothBackEnds {};
ANYSIZE_ON_BOTH_BACK_ENDS(SimulatedScan);

TEST_P(SimulatedScan, IsCorrectedCentredAndReconstructed) {
    constexpr Size views = 120;
    constexpr Size columns = 96;
    Geometry geometry{.n_voxel = {1, 64, 64},
                      .d_voxel = {0.1, 0.1, 0.1},
                      .n_detector = {1, columns},
                      .d_detector = {0.2, 0.2},
                      .dso = {20},
                      .dsd = {40}};
    for (Size view = 0; view < views; ++view) {
        geometry.angles.push_back({2 * std::numbers::pi * view / views, 0, 0});
    }
    const Tensor head = phantom({1, 64, 64}, shepp_logan(), {}, options).value;
    const Tensor clean = project(head, with_centre(geometry, 51.3), {}, {}, options).value;
    const Tensor noisy = add_noise(clean, {.scale = 1}, {}, options).value;
    std::vector<float> counts(views * columns);
    std::transform(noisy.as<float>(), noisy.as<float>() + noisy.size(), counts.begin(),
                   [](float integral) { return 100 + (900 * std::exp(-integral)); });
    counts[5] = 0;

    std::vector<float> sinogram(counts.size());
    const Corrector corrector({.rows = 1, .columns = columns, .flat = {1000}, .dark = {100}});
    EXPECT_EQ(corrector.apply(counts, sinogram), 1);
    const double centre = find_centre(sinogram, geometry).value_or(0);
    const Tensor volume = reconstruct(Tensor::borrow(sinogram.data(), {views, 1, columns}),
                                      with_centre(geometry, centre), {}, {}, options)
                              .value;

    EXPECT_NEAR(centre, 51.3, 0.1);
    EXPECT_GT(quality(volume, head, {}, options).value.cc, 0.9);
}

}  // namespace
}  // namespace anysize::ct
