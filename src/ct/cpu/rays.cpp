#include "ct/rays.hpp"

namespace anysize::ct {
namespace {

/// Neighbouring rays share cache lines if they go through the slices together.
constexpr int bundle = 16;

template <bool Siddon>
void project_column(const RayLaunch& work, int view, int column) {
    const Brick& brick = work.brick;
    const Band& band = work.band;
    for (int first = 0; first < band.extent.y; first += bundle) {
        const int count = std::min(bundle, band.extent.y - first);
        std::array<Ray, bundle> rays{};
        std::array<float, bundle> sums{};
        int begin = longest_slice;
        int end = 0;
        for (int i = 0; i < count; ++i) {
            rays[i] = ray_through(band.views[view], column, band.first_row + first + i,
                                  work.voxel_mm, brick, brick.first.y, brick.last_y());
            if (rays[i].begin < rays[i].end) {
                begin = std::min(begin, rays[i].begin);
                end = std::max(end, rays[i].end);
            }
        }
        // Each run has its own sum, since one sum of 1,000 equal slices drifts by 1e-5.
        constexpr int run = 32;
        for (int start = begin / run * run; start < end; start += run) {
            for (int i = 0; i < count; ++i) {
                const Ray ray = rays[i];
                float sum = 0;
                for (int slice = std::max(start, ray.begin); slice < std::min(start + run, ray.end);
                     ++slice) {
                    sum += ray.gather<Siddon>(
                        brick.cells, ray.footprint<Siddon>(slice, static_cast<float>(slice)));
                }
                sums[i] += sum;
            }
        }
        for (int i = 0; i < count; ++i) {
            float& value = band.values(view, first + i, column);
            value = mad(sums[i], rays[i].step_mm, work.adds ? value : 0);
        }
    }
}

/// A thread owns the cells of rows [first_y, last_y], so that none needs atomic sums.
template <bool Siddon>
void scatter_to_rows(const RayLaunch& work, int view, int first_y, int last_y) {
    const Brick& brick = work.brick;
    const Band& band = work.band;
    const unsigned first_cell = (first_y - brick.first.y + Brick::border) * brick.stride_y();
    const unsigned cells = (last_y - first_y + 1) * brick.stride_y();
    const auto add = [&](unsigned cell, float amount) {
        if (cell - first_cell < cells) {
            brick.cells[cell] += amount;
        }
    };
    for (int column = 0; column < band.extent.x; ++column) {
        for (int row = 0; row < band.extent.y; ++row) {
            const Ray ray = ray_through(band.views[view], column, band.first_row + row,
                                        work.voxel_mm, brick, first_y, last_y);
            const float value = band.values(view, row, column) * ray.step_mm;
            for (int slice = ray.begin; slice < ray.end; ++slice) {
                ray.scatter(value, ray.footprint<Siddon>(slice, static_cast<float>(slice)), add);
            }
        }
    }
}

}  // namespace

void trace_on_cpu(Device& any_device, const RayLaunch& work) {
    auto& device = dynamic_cast<CpuDevice&>(any_device);
    const int threads = device.slot().threads;
    const Dims extent = work.band.extent;
    if (!work.transposes) {
        const auto project = work.siddon ? project_column<true> : project_column<false>;
        const Size columns = Size{extent.z} * extent.x;
        const Size step = ceil_div(256, extent.y);
        device.launch("project", ceil_div(columns, step), threads, [&](Size task, int /*worker*/) {
            for (Size i = task * step; i < std::min(columns, (task + 1) * step); ++i) {
                project(work, static_cast<int>(i / extent.x), static_cast<int>(i % extent.x));
            }
        });
        return;
    }
    const auto scatter = work.siddon ? scatter_to_rows<true> : scatter_to_rows<false>;
    const Size step = ceil_div(work.brick.extent.y, threads);
    device.launch("transposed projection", ceil_div(work.brick.extent.y, step), threads,
                  [&](Size task, int /*worker*/) {
                      const auto first = static_cast<int>(work.brick.first.y + (task * step));
                      const auto last = std::min<Size>(first + step - 1, work.brick.last_y());
                      for (int view = 0; view < extent.z; ++view) {
                          device.monitor().poll();
                          scatter(work, view, first, static_cast<int>(last));
                      }
                  });
}

}  // namespace anysize::ct
