// Ray-driven projection, for both back ends, and its exact transpose.
//
// A ray goes slice by slice along the axis that it is most parallel to. In each slice it touches at
// most 2 x 2 voxels, and the two models differ only in the weights of those: bilinear (Joseph, IEEE
// TMI 1, 1982), or the ray's length in each (Siddon, Med. Phys. 12, 1985). Rays do not end at the
// detector.
#pragma once

#include "ct/view.hpp"

namespace anysize::ct {

/// Past the last slice of any volume.
inline constexpr int longest_slice = 1 << 20;

/// Part of a volume as [y][x][z], so that the rays of a detector's column read consecutive cells.
/// A border of zeros spares the rays any check at its faces.
struct Brick {
    static constexpr int border = 2;

    float* cells = nullptr;
    Dims first;
    Dims extent;

    [[nodiscard]] ANYSIZE_HOST_DEVICE int stride_x() const { return extent.z + (2 * border); }
    [[nodiscard]] ANYSIZE_HOST_DEVICE int stride_y() const {
        return stride_x() * (extent.x + (2 * border));
    }
    [[nodiscard]] ANYSIZE_HOST_DEVICE Size count() const {
        return Size{stride_y()} * (extent.y + (2 * border));
    }
    [[nodiscard]] ANYSIZE_HOST_DEVICE int last_y() const { return first.y + extent.y - 1; }
    /// Of a voxel, by its indices within the brick.
    [[nodiscard]] ANYSIZE_HOST_DEVICE int cell(int z, int y, int x) const {
        return ((y + border) * stride_y()) + ((x + border) * stride_x()) + z + border;
    }
};

/// Moves rows of the volume, which start at row `first_y` of the brick, to or from it. The places
/// are (y, x, z).
struct PackBrick {
    Brick brick;
    Field rows;
    int first_y;
    bool unpacks;

    ANYSIZE_HOST_DEVICE void operator()(int y, int x, int z) const {
        float& cell = brick.cells[brick.cell(z, first_y + y, x)];
        if (unpacks) {
            rows(z, y, x) = cell;
        } else {
            cell = rows(z, y, x);
        }
    }
};

/// A ray's coordinate along one of the two axes that cross the slices.
struct Drift {
    float start;  ///< At slice 0 of the volume.
    float slope;  ///< At most 1 in size.
    unsigned stride;
};

/// The cells of a ray in one slice: `cell`, and its neighbours along a, b and both.
struct Footprint {
    unsigned cell;
    float a;     ///< The weight of the far side along a.
    float b;     ///< Likewise.
    float both;  ///< The weight of the far corner.
};

struct Ray {
    Drift a;
    Drift b;  ///< Along z, unless that is the axis of the slices.
    unsigned slice_stride;
    unsigned origin;  ///< The cell of the volume's voxel (0, 0, 0), modulo 2^32.
    int begin;
    int end;
    float step_mm;

    template <bool Siddon>
    [[nodiscard]] ANYSIZE_HOST_DEVICE Footprint footprint(int slice, float at) const {
        Split along_a{};
        Split along_b{};
        float both = 0;
        if constexpr (Siddon) {
            along_a = crossing(a, at);
            along_b = crossing(b, at);
            both = (a.slope < 0) == (b.slope < 0)
                       ? lesser(along_a.fraction, along_b.fraction)
                       : greater(along_a.fraction + along_b.fraction - 1, 0);
        } else {
            along_a = split(mad(at, a.slope, a.start));
            along_b = split(mad(at, b.slope, b.start));
            both = along_a.fraction * along_b.fraction;
        }
        return {origin + (slice * slice_stride) + (along_a.whole * a.stride) +
                    (along_b.whole * b.stride),
                along_a.fraction, along_b.fraction, both};
    }

    template <bool Siddon>
    [[nodiscard]] ANYSIZE_HOST_DEVICE float gather(const float* cells, Footprint at) const {
        const float* near = cells + at.cell;
        const float* far = cells + (at.cell + a.stride);
        if constexpr (Siddon) {
            return mad(near[0], 1 - at.a - at.b + at.both,
                       mad(near[b.stride], at.b - at.both,
                           mad(far[0], at.a - at.both, far[b.stride] * at.both)));
        } else {
            const float low = mad(at.b, near[b.stride] - near[0], near[0]);
            return mad(at.a, mad(at.b, far[b.stride] - far[0], far[0]) - low, low);
        }
    }

    /// Calls `add(cell, amount)` for the four cells.
    template <class Add>
    ANYSIZE_HOST_DEVICE void scatter(float value, Footprint at, const Add& add) const {
        add(at.cell, value * (1 - at.a - at.b + at.both));
        add(at.cell + b.stride, value * (at.b - at.both));
        add(at.cell + a.stride, value * (at.a - at.both));
        add(at.cell + a.stride + b.stride, value * at.both);
    }

    /// Leaves out the slices in which the coordinate is a voxel or more outside [first, last].
    ANYSIZE_HOST_DEVICE void clip(const Drift& drift, int first, int last) {
        constexpr float limit = longest_slice;
        const float slope = std::abs(drift.slope) < 1e-12F ? 1e-12F : drift.slope;
        const float enters = (static_cast<float>(first - 1) - drift.start) / slope;
        const float leaves = (static_cast<float>(last + 1) - drift.start) / slope;
        const int low = split(clamped(lesser(enters, leaves), -1, limit)).whole + 1;
        const int high = split(clamped(greater(enters, leaves), -1, limit)).whole + 1;
        begin = begin > low ? begin : low;
        end = end < high ? end : high;
    }

private:
    /// The lower of the voxels that the ray is in within a slice, and its share in the upper.
    ANYSIZE_HOST_DEVICE static Split crossing(const Drift& drift, float at) {
        const float width = std::abs(drift.slope);
        const Split low = split(mad(at, drift.slope, drift.start) + mad(width, -0.5F, 0.5F));
        return {low.whole, greater(mad(low.fraction - 1, 1 / greater(width, 1e-12F), 1), 0)};
    }
};

/// The ray of a pixel, within rows [first_y, last_y] of the volume and within the brick.
ANYSIZE_HOST_DEVICE inline Ray ray_through(const View& view, int u, int v, Point voxel_mm,
                                           const Brick& brick, int first_y, int last_y) {
    struct Axis {
        float point;
        float direction;
        int stride;
        int first;
        int last;
    };
    const Point p = view.point(u, v);
    const Point d = view.direction(u, v);
    const Axis x{p.x, d.x, brick.stride_x(), brick.first.x, brick.first.x + brick.extent.x - 1};
    const Axis y{p.y, d.y, brick.stride_y(), first_y, last_y};
    const Axis z{p.z, d.z, 1, brick.first.z, brick.first.z + brick.extent.z - 1};
    const bool along_x = std::abs(d.x) >= std::abs(d.y);
    const Axis flat = along_x ? x : y;
    const Axis a = along_x ? y : x;
    const bool steep = std::abs(d.z) > std::abs(flat.direction);
    const Axis slices = steep ? z : flat;
    const Axis b = steep ? flat : z;
    const auto drift = [&](const Axis& axis) {
        const float slope = axis.direction / slices.direction;
        return Drift{mad(-slices.point, slope, axis.point), slope,
                     static_cast<unsigned>(axis.stride)};
    };
    const unsigned origin = brick.cell(0, 0, 0) - (brick.first.y * unsigned(y.stride)) -
                            (brick.first.x * unsigned(x.stride)) - brick.first.z;
    Ray ray{drift(a),
            drift(b),
            static_cast<unsigned>(slices.stride),
            origin,
            slices.first,
            slices.last + 1,
            length_mm(d, voxel_mm) / std::abs(slices.direction)};
    ray.clip(ray.a, a.first, a.last);
    ray.clip(ray.b, b.first, b.last);
    return ray;
}

struct RayLaunch {
    Brick brick;
    Band band;
    Point voxel_mm;
    bool siddon = false;
    bool adds = false;        ///< To the band's values, in place of setting them.
    bool transposes = false;  ///< Adds the band's values to the brick.
};

void trace_on_cpu(Device& device, const RayLaunch& work);
void trace_on_gpu(Device& device, const RayLaunch& work);

}  // namespace anysize::ct
