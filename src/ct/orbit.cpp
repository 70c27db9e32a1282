#include "ct/orbit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ct/vectors.hpp"

namespace anysize::ct {
namespace {

/// A scan is short if one gap between its angles is this many times the next largest.
constexpr double open_gap = 2.5;
/// Views go round if no gap is this many times the mean. Random angles stay below it.
constexpr double wide_gap = 12;
/// Wang's weights serve better than Parker's across a gap this wide, if the axis is at the edge.
constexpr double widest_bridge = turn / 4;
/// A detector is offset if its centre is this part of its width from the axis.
constexpr double least_offset = 0.05;
/// The part of a helix's pitch over which a view's window opens.
constexpr double feather = 0.1;
/// The slices on which a helix's weights are compared with a circle's.
constexpr Size most_probes = 64;
constexpr double same = 1e-5;    ///< Angles closer than this are one.
constexpr double jitter = 0.01;  ///< A helix's angle may step back so far.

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

std::vector<Size> in_order(const Scan& scan) {
    std::vector<Size> order(scan.count());
    std::iota(order.begin(), order.end(), 0);
    return order;
}

/// Each view's angle about the axis, within a half turn of the one before it in `order`.
std::vector<double> angles_of(const Scan& scan, Vector axis, const std::vector<Size>& order) {
    std::vector<double> angles(scan.count());
    for (Size i = 1; i < scan.count(); ++i) {
        const Vector from = inward_of(scan, order[i - 1], axis);
        const Vector to = inward_of(scan, order[i], axis);
        angles[order[i]] =
            angles[order[i - 1]] + std::atan2(dot(cross(from, to), axis), dot(from, to));
    }
    return angles;
}

/// How the views share the arc.
struct Arc {
    std::vector<double> beta;   ///< From its start.
    std::vector<double> share;  ///< Half of the gaps on each side. Equal angles divide theirs.
    double extent = turn;
    bool open = false;
    bool goes_round = true;  ///< No gap is open or wide.
};

/// Angles repeat after `period`, or never if it is 0. A gap up to `bridge` is never open.
Arc arc_of(std::vector<double> angles, double period, double bridge = 0) {
    const bool helical = period == 0;
    for (double& angle : angles) {
        angle -= helical ? 0 : period * std::floor((angle + same) / period);
    }
    std::vector<double> sorted = angles;
    std::ranges::sort(sorted);
    std::vector<double> stops;
    std::ranges::unique_copy(sorted, std::back_inserter(stops),
                             [](double a, double b) { return b - a < same; });
    const Size count = std::ssize(stops);
    std::vector<double> gaps(count);  // after each stop
    for (Size i = 0; i < count; ++i) {
        gaps[i] = (i + 1 < count ? stops[i + 1] : stops[0] + period) - stops[i];
    }
    const Size last = helical ? count - 1 : std::ranges::max_element(gaps) - gaps.begin();
    const Size first = (last + 1) % count;
    double others = 0;
    for (Size i = 0; i < count; ++i) {
        others = std::max(others, i != last ? gaps[i] : 0);
    }
    Arc arc;
    arc.open = count > 1 && (helical || gaps[last] > std::max(open_gap * others, bridge));
    const double widest = std::max(wide_gap * period / static_cast<double>(count), bridge);
    arc.goes_round = helical || (!arc.open && gaps[last] < widest);
    if (arc.open) {
        const double span = period - gaps[last];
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
        arc.beta.push_back(stops[stop] - stops[first] + (stop < first ? period : 0) +
                           (gaps[last] / 2));
        arc.share.push_back((gaps[stop] + gaps[(stop + count - 1) % count]) / 2 / sharers[stop]);
    }
    return arc;
}

/// The slice that is level with the view's pivot.
double level_of(const Scan& scan, Size view) {
    return (scan.vectors[view].pivot.z / scan.voxel_mm.z) +
           (static_cast<double>(scan.voxels[0] - 1) / 2);
}

struct Helix {
    std::vector<double> angles;
    double pitch = 0;  ///< The slices that the source rises in a turn. It may rise in steps.
};

/// The pitch is 0 unless, in this order, the views turn one way for over a turn.
Helix helix_in_order(const Scan& scan, Vector axis, const std::vector<Size>& order) {
    Helix helix{angles_of(scan, axis, order)};
    const double sign = helix.angles[order.back()] < 0 ? -1 : 1;
    const auto turned = [&](Size from, Size to) {
        return sign * (helix.angles[order[to]] - helix.angles[order[from]]);
    };
    std::vector<double> rises;
    for (Size from = 0, to = 1; to < scan.count(); ++to) {
        if (turned(to - 1, to) < -jitter) {
            return helix;
        }
        for (; turned(from, to) > turn - same; ++from) {
            const double rise = level_of(scan, order[to]) - level_of(scan, order[from]);
            rises.push_back(std::abs(rise) * turn / turned(from, to));
        }
    }
    std::ranges::sort(rises);
    helix.pitch = !rises.empty() && rises[rises.size() / 2] > 1 ? rises[rises.size() / 2] : 0;
    return helix;
}

/// Whether more slices have a turn around them than are seen by every view. If not, the source
/// only drifts.
bool serves_more_slices(const Scan& scan, const Helix& helix) {
    const auto [low, high] = std::ranges::minmax(helix.angles);
    const double views_in_turn = static_cast<double>(scan.count() - 1) * turn / (high - low);
    const auto x = static_cast<float>(scan.voxels[2] - 1) / 2;
    const auto y = static_cast<float>(scan.voxels[1] - 1) / 2;
    Size by_helix = 0;
    Size by_circle = 0;
    for (Size slice = 0; slice < scan.voxels[0]; slice += ceil_div(scan.voxels[0], most_probes)) {
        const auto z = static_cast<float>(slice);
        double around = 0;
        bool seen = true;
        for (Size view = 0; view < scan.count(); ++view) {
            const float row = scan.views[view].v(x, y, z) / scan.views[view].w(x, y, z);
            seen = seen && row > -0.5F && row < static_cast<float>(scan.rows) - 0.5F;
            around += std::abs(level_of(scan, view) - z) <= helix.pitch / 2 ? 1 : 0;
        }
        by_helix += around + 1 >= views_in_turn ? 1 : 0;
        by_circle += seen ? 1 : 0;
    }
    return by_circle == 0 || by_helix > by_circle;
}

/// Its pitch is 0 if the scan is no helix.
Helix helix_of(const Scan& scan, Vector axis) {
    std::vector<Size> order = in_order(scan);
    Helix helix = helix_in_order(scan, axis, order);
    const auto level = [&](Size view) { return level_of(scan, view); };
    if (helix.pitch == 0 && !std::ranges::is_sorted(order, {}, level)) {
        std::ranges::stable_sort(order, {}, level);
        helix = helix_in_order(scan, axis, order);
    }
    if (helix.pitch > 0 && !serves_more_slices(scan, helix)) {
        helix.pitch = 0;
    }
    return helix;
}

bool moves_along_columns(const Scan& scan, Vector axis) {
    const ViewVectors& at = scan.vectors[0];
    return std::abs(dot(unit(at.u), axis)) > std::abs(dot(unit(at.v), axis));
}

}  // namespace

Orbit::Orbit(const Scan& source, std::optional<bool> parker, std::optional<bool> wang)
    : axis(axis_of(source)),
      transposed(moves_along_columns(source, axis)),
      scan(transposed ? source.with_rows_as_columns() : source),
      columns{0, scan.columns} {
    const bool cone = scan.beam == Beam::cone;
    const auto [angles, pitch] = helix_of(scan, axis);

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
        View& view = scan.views[index];
        view.inward = scan.of_pixel(inward);
        view.across = scan.of_pixel(across);
        view.weight = static_cast<float>(radius / (distance * length(at.u)));
        if (pitch > 0) {
            view.window_centre = static_cast<float>(level_of(scan, index));
            view.window_reach = static_cast<float>(pitch / 2);
            view.window_slope = static_cast<float>(1 / (feather * pitch));
            scan.upright = false;
        }
    }

    const auto [near, far] = std::minmax(reach[0], reach[1]);
    if (wang.value_or(false) && near <= 0) {
        throw InvalidInput(
            "Wang's weights need the axis of rotation to fall on the detector in every view. Check "
            "offDetector and COR, or turn the weights off.");
    }
    const bool is_offset = near > 0 && far - near > 2 * least_offset * (far + near);
    const bool bridges = wang.value_or(is_offset) && !parker.value_or(false);
    Arc arc = arc_of(angles, pitch > 0 ? 0 : turn,
                     bridges ? widest_bridge * (far - near) / (far + near) : 0);
    const bool has_wang = wang.value_or(is_offset && arc.goes_round) && far > near;
    // Opposite parallel views are the same, so they divide their share as equal angles do.
    const bool folds = !cone && pitch == 0 && !has_wang && !parker;
    const bool is_short = arc.open && pitch == 0 && !folds;
    const bool has_parker = pitch == 0 && parker.value_or(is_short);
    double coverage = is_short && !has_parker ? turn / arc.extent : 1;
    if (folds) {
        arc = arc_of(angles, pi);
        coverage = 2;
    }
    for (Size index = 0; index < scan.count(); ++index) {
        scan.views[index].beta = static_cast<float>(arc.beta[index]);
        scan.views[index].weight *= static_cast<float>(arc.share[index] * coverage);
    }

    redundancy.cone = cone;
    redundancy.parker_arc = has_parker ? static_cast<float>(arc.extent) : 0;
    if (has_wang) {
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
