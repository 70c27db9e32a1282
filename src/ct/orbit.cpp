#include "ct/orbit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "ct/vectors.hpp"

namespace anysize::ct {
namespace {

constexpr double pi = std::numbers::pi;
constexpr double turn = 2 * pi;
/// A scan is short if one gap between its angles is this many times the next largest.
constexpr double open_gap = 2.5;
/// A detector is offset if its centre is this part of its width from the axis.
constexpr double least_offset = 0.05;
/// The part of a helix's pitch over which a view's window opens.
constexpr double feather = 0.1;

Vector outward(const Scan& scan, Size view) {
    const ViewVectors& at = scan.vectors[view];
    return scan.beam == Beam::cone ? at.source - at.pivot : at.source;
}

/// The normal of the plane that the source moves in, or z if it does not move.
Vector axis_of(const Scan& scan) {
    const auto step = [&](Size view) {
        return unit(outward(scan, view % scan.count())) - unit(outward(scan, view - 1));
    };
    Vector sum;
    for (Size view = 1; view < scan.count(); ++view) {
        const Vector normal = cross(step(view), step(view + 1));
        sum = sum + ((dot(sum, normal) < 0 ? -1.0 : 1.0) * normal);
    }
    return length(sum) > 1e-12 ? (sum.z < 0 ? -1.0 : 1.0) * unit(sum) : Vector{0, 0, 1};
}

/// The unit vector from the source straight towards the axis.
Vector inward_of(const Scan& scan, Size view, Vector axis) {
    const Vector out = outward(scan, view);
    const Vector inward = (dot(out, axis) * axis) - out;
    return length(inward) > 1e-9 * length(out) ? unit(inward) : unit(scan.vectors[view].v);
}

/// Each view's angle about the axis, within a half turn of the one before.
std::vector<double> angles_of(const Scan& scan, Vector axis) {
    std::vector<double> angles(scan.count());
    for (Size view = 1; view < scan.count(); ++view) {
        const Vector from = inward_of(scan, view - 1, axis);
        const Vector to = inward_of(scan, view, axis);
        angles[view] = angles[view - 1] + std::atan2(dot(cross(from, to), axis), dot(from, to));
    }
    return angles;
}

/// How the views share the arc.
struct Arc {
    std::vector<double> beta;   ///< From its start.
    std::vector<double> share;  ///< Half of the gaps on each side. Equal angles divide theirs.
    double extent = turn;
    bool open = false;
};

Arc arc_of(std::vector<double> angles, bool helical) {
    constexpr double same = 1e-5;
    for (double& angle : angles) {
        angle -= helical ? 0 : turn * std::floor((angle + same) / turn);
    }
    std::vector<double> sorted = angles;
    std::ranges::sort(sorted);
    std::vector<double> stops;
    std::ranges::unique_copy(sorted, std::back_inserter(stops),
                             [](double a, double b) { return b - a < same; });
    const Size count = std::ssize(stops);
    std::vector<double> gaps(count);  // after each stop
    for (Size i = 0; i < count; ++i) {
        gaps[i] = (i + 1 < count ? stops[i + 1] : stops[0] + turn) - stops[i];
    }
    const Size last = helical ? count - 1 : std::ranges::max_element(gaps) - gaps.begin();
    const Size first = (last + 1) % count;
    double others = 0;
    for (Size i = 0; i < count; ++i) {
        others = std::max(others, i != last ? gaps[i] : 0);
    }
    Arc arc;
    arc.open = count > 1 && (helical || gaps[last] > open_gap * others);
    if (arc.open) {
        const double span = turn - gaps[last];
        gaps[last] = (gaps[first] + gaps[(last + count - 1) % count]) / 2;
        arc.extent = span + gaps[last];
    }
    const auto stop_of = [&](double angle) {
        return std::ranges::upper_bound(stops, angle) - stops.begin() - 1;
    };
    std::vector<int> sharers(count);
    for (const double angle : angles) {
        ++sharers[stop_of(angle)];
    }
    for (const double angle : angles) {
        const Size stop = stop_of(angle);
        arc.beta.push_back(stops[stop] - stops[first] + (stop < first ? turn : 0) +
                           (gaps[last] / 2));
        arc.share.push_back((gaps[stop] + gaps[(stop + count - 1) % count]) / 2 / sharers[stop]);
    }
    return arc;
}

/// The voxels that the source rises in a turn, if the scan is a helix.
double pitch_of(const Scan& scan, const std::vector<double>& angles) {
    const double turned = std::abs(angles.back() - angles.front());
    const double rise_mm = std::abs(scan.vectors.back().pivot.z - scan.vectors.front().pivot.z);
    const double pitch = turned > turn ? rise_mm / scan.voxel_mm.z * turn / turned : 0;
    return pitch > 1 ? pitch : 0;
}

bool moves_along_columns(const Scan& scan, Vector axis) {
    const ViewVectors& at = scan.vectors[0];
    return std::abs(dot(unit(at.u), axis)) > std::abs(dot(unit(at.v), axis));
}

}  // namespace

Orbit::Orbit(const Scan& source, std::optional<bool> parker, std::optional<bool> wang)
    : transposed(moves_along_columns(source, axis_of(source))),
      scan(transposed ? source.with_rows_as_columns() : source),
      columns{0, scan.columns},
      axis(axis_of(source)) {
    const bool cone = scan.beam == Beam::cone;
    const std::vector<double> angles = angles_of(scan, axis);
    const double pitch = pitch_of(scan, angles);
    const Arc arc = arc_of(angles, pitch > 0);
    const bool is_short = arc.open && pitch == 0;
    const bool has_parker = pitch == 0 && parker.value_or(is_short);

    // How far the detector reaches on each side in every view: a fan angle, or a distance.
    std::array<double, 2> reach{1e30, 1e30};
    double nearest_source = 1e30;
    double axis_column = 0;
    const double half = static_cast<double>(scan.columns) / 2;
    for (Size index = 0; index < scan.count(); ++index) {
        const ViewVectors& at = scan.vectors[index];
        const Vector in = inward_of(scan, index, axis);
        const Vector sideways = cross(axis, in);
        const auto inward = [&](double u, double v) {
            return dot(ray_of(at, scan.beam, u, v), in);
        };
        const auto across = [&](double u, double v) {
            const Vector pixel = at.detector + (u * at.u) + (v * at.v);
            return dot(pixel - (cone ? at.source : at.pivot), sideways);
        };
        const auto fan = [&](double u) {
            return cone ? std::atan2(across(u, 0), inward(u, 0)) : across(u, 0);
        };
        reach = {std::min(reach[0], -std::min(fan(-half), fan(half))),
                 std::min(reach[1], std::max(fan(-half), fan(half)))};
        axis_column += across(0, 0) / (across(0, 0) - across(1, 0));

        const double radius = cone ? dot(at.pivot - at.source, in) : 1;
        nearest_source = std::min(nearest_source, radius);
        const double distance = dot(ray_of(at, scan.beam), normal_of(at, scan.beam));
        const double coverage = is_short && !has_parker ? turn / arc.extent : 1;
        View& view = scan.views[index];
        view.inward = scan.of_pixel(inward);
        view.across = scan.of_pixel(across);
        view.beta = static_cast<float>(arc.beta[index]);
        view.weight =
            static_cast<float>(radius * arc.share[index] * coverage / (distance * length(at.u)));
        if (pitch > 0) {
            view.window_centre = static_cast<float>((at.pivot.z / scan.voxel_mm.z) +
                                                    (static_cast<double>(scan.voxels[0] - 1) / 2));
            view.window_reach = static_cast<float>(pitch / 2);
            view.window_slope = static_cast<float>(1 / (feather * pitch));
            scan.upright = false;
        }
    }

    redundancy.cone = cone;
    redundancy.parker_arc = has_parker ? static_cast<float>(arc.extent) : 0;
    const auto [near, far] = std::minmax(reach[0], reach[1]);
    if (wang.value_or(false) && near <= 0) {
        throw InvalidInput(
            "Wang's weights need the axis of rotation to fall on the detector in every view. Check "
            "offDetector and COR, or turn the weights off.");
    }
    const bool is_offset = near > 0 && far - near > 2 * least_offset * (far + near);
    if (wang.value_or(is_offset && !is_short) && far > near) {
        redundancy.taper = {static_cast<float>(near),
                            static_cast<float>(std::min(2 * near, far - near))};
        redundancy.long_side = reach[1] > reach[0] ? 1 : -1;
        axis_column /= static_cast<double>(scan.count());
        const auto more = static_cast<Size>(std::min(2 * std::abs(axis_column), 2 * half)) + 1;
        columns = axis_column < 0 ? Range{-more, scan.columns} : Range{0, scan.columns + more};
    }
    const double field = std::max(redundancy.taper.width > 0 ? far : near, 0.0);
    field_radius_mm = cone ? nearest_source * std::sin(field) : field;
}

}  // namespace anysize::ct
