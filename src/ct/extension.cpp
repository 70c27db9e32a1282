#include "ct/extension.hpp"

#include <algorithm>

#include "ct/vectors.hpp"

namespace anysize::ct {
namespace {

constexpr Size most_views = 16;
constexpr Size most_samples = 256;  ///< Along each side of the detector.
/// A row or column is in the shadow if its mean is above this part of the largest.
constexpr double shadow_level = 0.05;
/// An object whose shadow reaches the detector's side is taken to be so much wider again.
constexpr double unseen_width = 1.3;
/// The larger volume's corners stay within this part of the distance to the source.
constexpr double nearest_source = 0.9;

/// The first and the last index in the shadow.
std::array<Size, 2> shadow_of(const std::vector<double>& sums) {
    const double level = shadow_level * std::ranges::max(sums);
    const auto dark = [&](double sum) { return sum >= level; };
    const Size first = std::ranges::find_if(sums, dark) - sums.begin();
    const Size last = sums.rend() - std::find_if(sums.rbegin(), sums.rend(), dark) - 1;
    return {std::min(first, std::ssize(sums) - 1), std::max<Size>(last, 0)};
}

struct Line {
    Vector nearest;  ///< Its point that is nearest to the volume's z axis.
    Vector along;    ///< Of length 1 across that axis.
};

Line line_of(const Scan& scan, Size view, double column, double row) {
    const ViewVectors& at = scan.vectors[view];
    const double u = column - (static_cast<double>(scan.columns - 1) / 2);
    const double v = row - (static_cast<double>(scan.rows - 1) / 2);
    const Vector pixel = at.detector + (u * at.u) + (v * at.v);
    const Vector ray = ray_of(at, scan.beam, u, v);
    const Vector along = (1 / std::max(std::hypot(ray.x, ray.y), 1e-3 * length(ray))) * ray;
    return {pixel - (((pixel.x * along.x) + (pixel.y * along.y)) * along), along};
}

}  // namespace

Extension extension_for(const Scan& scan, const Tensor& projections, bool has_data,
                        const Options& options) {
    Extension extension{.rows = {scan.rows, 0}};
    for (Size view = 0; view < scan.count(); ++view) {
        const Range rows = scan.rows_seeing(view, {{}, scan.voxels});
        extension.rows = {std::min(extension.rows.begin, rows.begin),
                          std::max(extension.rows.end, rows.end)};
    }
    if (extension.rows.size() == 0) {
        return {.rows = {0, scan.rows}};
    }
    const Size view_step = ceil_div(scan.count(), most_views);
    const Size row_step = ceil_div(extension.rows.size(), most_samples);
    const Size column_step = ceil_div(scan.columns, most_samples);
    Tensor samples = projections.slice(0, 0, scan.count(), view_step)
                         .slice(1, extension.rows.begin, extension.rows.end, row_step)
                         .slice(2, 0, scan.columns, column_step);
    if (has_data) {
        Options quiet;
        quiet.device = samples.gpu == on_host ? "cpu" : "auto";
        quiet.host_memory = options.host_memory;
        quiet.scratch = options.scratch;
        samples = copy(samples, Type::float32, {.place = Place::host}, quiet).value;
    }

    const Vector half = 0.5 * (vector_of(scan.voxels) * scan.voxel_mm);
    const auto [views, rows, columns] = extents_of(samples);
    const double middle_column = static_cast<double>(scan.columns - 1) / 2;
    double radius = 0;  // of the object, if it is wider than the volume
    double source = 1e30;
    bool taller = false;
    std::vector<Line> ends;  // the rays at the top and the bottom of the shadow
    for (Size i = 0; i < views; ++i) {
        std::vector<double> row_sums(rows);
        std::vector<double> column_sums(columns);
        for (Size j = 0; j < rows * columns; ++j) {
            const float value = has_data ? samples.as<float>()[(i * rows * columns) + j] : 1;
            row_sums[j / columns] += value;
            column_sums[j % columns] += value;
        }
        const Size view = i * view_step;
        const auto row_at = [&](Size index) {
            return static_cast<double>(extension.rows.begin + (index * row_step));
        };
        for (const Size column : shadow_of(column_sums)) {
            const Vector at =
                line_of(scan, view, static_cast<double>(column * column_step), row_at(rows / 2))
                    .nearest;
            const bool cut_off = column == 0 || column == columns - 1;
            const double reach = std::hypot(at.x, at.y) * (cut_off ? unseen_width : 1.05);
            // Some shadows of an object that fits reach past the volume's sides, but not its
            // corners.
            const double room =
                dot(magnitudes(at), {half.x, half.y, 0}) / std::max(std::hypot(at.x, at.y), 1e-300);
            radius = std::max(radius, reach > 1.05 * room ? reach : 0);
        }
        for (const Size row : shadow_of(row_sums)) {
            const Line line = line_of(scan, view, middle_column, row_at(row));
            const bool cut_off = row == 0 || row == rows - 1;
            taller |= cut_off || std::abs(line.nearest.z) > half.z;
            ends.push_back(line_of(scan, view, middle_column,
                                   row_at(row) + static_cast<double>(row > 0 ? row_step - 1 : 0)));
        }
        if (scan.beam == Beam::cone) {
            source = std::min(source,
                              std::hypot(scan.vectors[view].source.x, scan.vectors[view].source.y));
        }
    }
    radius = std::min(radius, nearest_source * source / std::sqrt(2.0));
    double height = 0;
    for (const Line& line : ends) {
        const double depth = std::max({radius, half.x, half.y});
        height = std::max(height, std::abs(line.nearest.z) + (depth * std::abs(line.along.z)));
    }
    const Vector more = (Vector{radius, radius, taller ? height : 0} - half) / scan.voxel_mm;
    const std::array<double, 3> wanted{more.z, more.y, more.x};
    for (int axis = 0; axis < 3; ++axis) {
        const auto most = static_cast<double>(longest_axis - scan.voxels[axis]) / 2;
        extension.margin[axis] = static_cast<Size>(std::clamp(std::ceil(wanted[axis]), 0.0, most));
    }
    return extension;
}

}  // namespace anysize::ct
