// A sparse matrix times a dense one that lies by rows, when no row is long: a warp takes a row, and
// its lanes take the columns. That is one launch, and reads and writes only whole lines.
#include "runtime/cuda/cuda_device.hpp"
#include "runtime/cuda/status.hpp"
#include "runtime/cuda/warp.cuh"
#include "sparse/tile.hpp"
#include "sparse/toolkit/library_product.hpp"

namespace anysize::sparse::toolkit {
namespace {

using cuda::warp_size;

/// Longer rows need cuSPARSE's balancing, and narrower operands leave most lanes idle.
constexpr int longest_row = 512;
constexpr Size least_width = 16;
constexpr int threads = 128;

__global__ void find_long_row(Offsets offsets, Size rows, int* found) {
    for (Size row = cuda::thread_in_grid(); row < rows; row += cuda::threads_in_grid()) {
        if (offsets[row + 1] - offsets[row] > longest_row) {
            *found = 1;
        }
    }
}

template <class V>
__global__ void __launch_bounds__(threads)
    multiply_rows(TileOperand a, Size rows, Size width, const V* __restrict__ x,
                  V* __restrict__ y) {
    const V* const values = static_cast<const V*>(a.values);
    for (Size row = cuda::thread_in_grid() / warp_size; row < rows;
         row += cuda::threads_in_grid() / warp_size) {
        const int begin = a.offsets[row];
        const int end = a.offsets[row + 1];
        for (Size column = cuda::lane_id(); column < width; column += warp_size) {
            V sum{};
            // The loads of a step are issued together.
            constexpr int step = 8;
            for (int first = begin; first < end; first += step) {
                V factors[step];
#pragma unroll
                for (int u = 0; u < step; ++u) {
                    factors[u] = x[(a.columns[min(first + u, end - 1)] * width) + column];
                }
#pragma unroll
                for (int u = 0; u < step; ++u) {
                    sum =
                        first + u < end ? add_product({}, sum, values[first + u], factors[u]) : sum;
                }
            }
            y[(row * width) + column] = sum;
        }
    }
}

class RowProduct final : public LibraryProduct {
public:
    RowProduct(const DeviceSlot& slot, const Compressed& a, Size width)
        : gpu_(slot.gpu),
          type_(a.values.type),
          a_{Offsets(a.offsets.flat().view()), a.columns.as<int>(), a.values.data()},
          rows_(a.rows),
          width_(width),
          blocks_(static_cast<unsigned>(
              std::min(ceil_div(a.rows, threads / warp_size), slot.profile.grid_x))) {}

    /// Outside a job there is no device to launch it. Its shape is within every profile's limits.
    void run(const void* x, void* y, void* stream) override {
        const cuda::UsingGpu scope(gpu_);
        constexpr std::string_view doing = "running the kernel 'multiply rows'";
        with_value<Complex>(type_, [&]<class V>() {
            std::array<void*, 5> arguments{&a_, &rows_, &width_, static_cast<void*>(&x),
                                           static_cast<void*>(&y)};
            cuda::check(
                cudaLaunchKernel(reinterpret_cast<const void*>(multiply_rows<V>), blocks_, threads,
                                 arguments.data(), 0, static_cast<cudaStream_t>(stream)),
                doing);
        });
        cuda::check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), doing);
    }

    void run(const void* x, void* y, Device& device) override {
        with_value<Complex>(type_, [&]<class V>() {
            dynamic_cast<cuda::CudaDevice&>(device).launch(
                "multiply rows", multiply_rows<V>, cuda::Shape::blocks(blocks_, threads), a_, rows_,
                width_, static_cast<const V*>(x), static_cast<V*>(y));
        });
        device.finish();
    }

private:
    int gpu_;
    Type type_;
    TileOperand a_;
    Size rows_;
    Size width_;
    unsigned blocks_;
};

}  // namespace

std::shared_ptr<LibraryProduct> make_row_product(Device& device, const Compressed& a,
                                                 DenseLayout layout) {
    if (layout.by_columns || layout.width < least_width || a.columns.type != Type::int32 ||
        a.rows == 0 || a.entries() > tile_limit) {
        return nullptr;
    }
    const Array flag = device.allocate({library_workspace(a).name, Type::int32, 1});
    device.set_bytes(flag.data(), 0, sizeof(int));
    dynamic_cast<cuda::CudaDevice&>(device).launch(
        "find a long row", find_long_row, cuda::Shape::items(a.rows),
        Offsets(a.offsets.flat().view()), a.rows, flag.as<int>());
    int found = 0;
    device.read_back(&found, flag.data(), sizeof(found));
    return found != 0 ? nullptr : std::make_shared<RowProduct>(device.slot(), a, layout.width);
}

}  // namespace anysize::sparse::toolkit
