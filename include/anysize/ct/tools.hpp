// For simulations: phantoms, noise, and measures of a reconstruction's quality.
#pragma once

#include <optional>
#include <vector>

#include "anysize/ct/geometry.hpp"
#include "anysize/tensor.hpp"

namespace anysize::ct {

/// In the cube [-1, 1]³, which a volume fills whatever its shape.
struct Ellipsoid {
    double density = 1;
    Vector centre{};
    Vector semi_axes{1, 1, 1};
    double turn_degrees = 0;  ///< About z, anticlockwise.
};

/// Kak and Slaney's head in three dimensions, with high-contrast densities or with their own.
std::vector<Ellipsoid> shepp_logan(bool high_contrast = true);

/// A volume [z, y, x]: at each voxel's centre, the summed densities of the ellipsoids around it.
Outcome<Tensor> phantom(const Shape& shape,
                        const std::vector<Ellipsoid>& ellipsoids = shepp_logan(),
                        const Output& output = {}, const Options& options = {});

/// A line integral p becomes -scale · log(n / photons), where n is a Poisson count of mean
/// photons · exp(-p / scale) plus Gaussian noise, and at least half a photon.
struct NoiseOptions {
    /// In the open beam, for each pixel. Without them, the Gaussian noise is added to p itself.
    std::optional<double> photons = 1e5;
    double mean = 0;  ///< Of the Gaussian noise.
    double sigma = 0;
    /// 1 for true attenuations. By default the largest line integral, as in TIGRE.
    std::optional<double> scale{};
    std::uint64_t seed = 0;
};

/// The result depends on the seed, and not on the split. `out` may be the projections themselves.
Outcome<Tensor> add_noise(const Tensor& projections, const NoiseOptions& how = {},
                          const Output& output = {}, const Options& options = {});

/// A measure that is 0 / 0, such as the correlation with a constant, is NaN.
struct Quality {
    double rmse = 0;
    double cc = 0;  ///< Pearson's correlation.
    /// The mean structural similarity (Wang et al., 2004) of all 7 x 7 windows in each slice, with
    /// sample covariances and the range of the reference.
    double mssim = 0;
    double uqi = 0;  ///< Wang and Bovik's universal quality index, of the whole.
};

/// Compares two images or volumes of one shape on the host, a few slices at a time.
Outcome<Quality> quality(const Tensor& image, const Tensor& reference, const Output& output = {},
                         const Options& options = {});

}  // namespace anysize::ct
