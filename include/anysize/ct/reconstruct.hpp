// From projections to a volume, by FDK or an iterative method. docs/ct-methods.md describes them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "anysize/ct/project.hpp"

namespace anysize::ct {

enum class Filter : std::uint8_t { ram_lak, shepp_logan, cosine, hamming, hann };
enum class SubsetOrder : std::uint8_t { ordered, random, angular_distance };
enum class Start : std::uint8_t { zero, fdk, multigrid };

struct ReconstructOptions {
    /// One of `methods()`. Case, underscores and hyphens do not matter.
    std::string method = "fdk";

    // FDK, also as a start or a prior. Weights that are not set are chosen from the geometry.

    Filter filter = Filter::ram_lak;
    std::optional<bool> parker{};  ///< For a short scan.
    std::optional<bool> wang{};    ///< For an offset detector, in the iterative methods too.
    bool pad = true;               ///< Continues truncated rows smoothly before filtering.

    /// Clears the voxels outside the field of view.
    bool mask = false;

    // The iterative methods.

    Size iterations = 20;
    /// The method's numbers, under TIGRE's names. One that the method does not take is refused.
    std::map<std::string, double, std::less<>> settings{};
    ProjectorOptions projector{};
    SubsetOrder order = SubsetOrder::angular_distance;
    Start start = Start::zero;
    std::optional<Tensor> init{};   ///< A starting volume, in place of `start`.
    std::optional<Tensor> prior{};  ///< For PICCS. By default, the FDK.
    /// If the object reaches past the volume, solves on a larger one and crops.
    bool extend = false;
    /// Sees each iteration, counted from 1, with the L2 norm of its residual. True stops the
    /// method.
    std::function<bool(Size iteration, double residual)> callback{};
};

struct MethodInfo {
    std::string_view name;
    std::vector<std::string_view> settings;
};

const std::vector<MethodInfo>& methods();

Outcome<Tensor> reconstruct(const Tensor& projections, const Geometry& geometry,
                            const ReconstructOptions& how = {}, const Output& output = {},
                            const Options& options = {});

}  // namespace anysize::ct
