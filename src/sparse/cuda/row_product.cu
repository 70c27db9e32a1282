// A sparse matrix times a dense one that lies by rows: a warp takes a row, and its lanes take the
// columns. The first blocks take the longer rows, one each. That is one launch, which reads and
// writes only whole lines.
#include "runtime/cuda/cuda_device.hpp"
#include "runtime/cuda/status.hpp"
#include "runtime/cuda/warp.cuh"
#include "sparse/tile.hpp"
#include "sparse/toolkit/library_product.hpp"

namespace anysize::sparse::toolkit {
namespace {

using cuda::warp_size;

constexpr int longest_warp_row = 128;
/// Longer rows need cuSPARSE's balancing, and narrower operands leave most lanes idle.
constexpr int longest_row = 8192;
constexpr Size least_width = 16;
constexpr int plain_threads = 128;
constexpr int most_threads = 512;

/// Precedes the list of rows that are too long for a warp.
struct LongRows {
    int count;
    int any_too_long;
};

__global__ void list_long_rows(Offsets offsets, Size rows, LongRows* found, int* list) {
    for (Size row = cuda::thread_in_grid(); row < rows; row += cuda::threads_in_grid()) {
        const int length = offsets[row + 1] - offsets[row];
        if (length > longest_row) {
            found->any_too_long = 1;
        } else if (length > longest_warp_row) {
            list[atomicAdd(&found->count, 1)] = static_cast<int>(row);
        }
    }
}

struct RowWork {
    TileOperand a;
    Size rows;
    Size width;
    const int* long_rows;
    int long_count;
    Size tasks;  ///< A long row each, and then as many rows as a block has warps.
};

/// A's entries [begin, end) times one column. The loads of a step are issued together.
template <class V>
__device__ __forceinline__ V sum_of(const RowWork& work, int begin, int end, const V* column) {
    constexpr int step = 8;
    const V* const values = static_cast<const V*>(work.a.values);
    V sum{};
    for (int first = begin; first < end; first += step) {
        V factors[step];
#pragma unroll
        for (int u = 0; u < step; ++u) {
            factors[u] = column[work.a.columns[min(first + u, end - 1)] * work.width];
        }
#pragma unroll
        for (int u = 0; u < step; ++u) {
            sum = first + u < end ? add_product({}, sum, values[first + u], factors[u]) : sum;
        }
    }
    return sum;
}

template <class V>
__device__ void multiply_long_row(const RowWork& work, Size row, const V* x, V* y) {
    V* const parts = reinterpret_cast<V*>(cuda::shared_memory());
    const int warps = static_cast<int>(blockDim.x) / warp_size;
    const int end = work.a.offsets[row + 1];
    const int share = (end - work.a.offsets[row] + warps - 1) / warps;
    const int begin = work.a.offsets[row] + (cuda::warp_in_block() * share);
    for (Size first = 0; first < work.width; first += warp_size) {
        const Size column = first + cuda::lane_id();
        parts[threadIdx.x] =
            column < work.width ? sum_of(work, begin, min(begin + share, end), x + column) : V{};
        __syncthreads();
        if (cuda::warp_in_block() == 0 && column < work.width) {
            V sum{};
            for (int warp = 0; warp < warps; ++warp) {
                sum += parts[(warp * warp_size) + cuda::lane_id()];
            }
            y[(row * work.width) + column] = sum;
        }
        __syncthreads();
    }
}

template <class V>
__global__ void __launch_bounds__(most_threads, 2)
    multiply_rows(RowWork work, const V* __restrict__ x, V* __restrict__ y) {
    for (Size task = blockIdx.x; task < work.tasks; task += gridDim.x) {
        if (task < work.long_count) {
            multiply_long_row(work, work.long_rows[task], x, y);
            continue;
        }
        const Size row =
            ((task - work.long_count) * (blockDim.x / warp_size)) + cuda::warp_in_block();
        if (row >= work.rows) {
            continue;
        }
        const int begin = work.a.offsets[row];
        const int end = work.a.offsets[row + 1];
        for (Size column = cuda::lane_id(); column < work.width && end - begin <= longest_warp_row;
             column += warp_size) {
            y[(row * work.width) + column] = sum_of(work, begin, end, x + column);
        }
    }
}

class RowProduct final : public LibraryProduct {
public:
    RowProduct(const DeviceSlot& slot, const Compressed& a, Size width, const Array& list)
        : gpu_(slot.gpu),
          type_(a.values.type),
          list_(list),
          threads_(list.size() > 0 ? most_threads : plain_threads),
          work_{tile_operand(a.view()),
                a.rows,
                width,
                list.as<int>(),
                static_cast<int>(list.size()),
                list.size() + ceil_div(a.rows, threads_ / warp_size)},
          blocks_(std::min(work_.tasks, slot.profile.grid_x)) {}

    /// Outside a job there is no device to launch it. Its shape is within every profile's limits.
    void run(const void* x, void* y, void* stream) override {
        const cuda::UsingGpu scope(gpu_);
        constexpr std::string_view doing = "running the kernel 'multiply rows'";
        with_value<Complex>(type_, [&]<class V>() {
            std::array<void*, 3> arguments{&work_, static_cast<void*>(&x), static_cast<void*>(&y)};
            cuda::check(cudaLaunchKernel(reinterpret_cast<const void*>(multiply_rows<V>),
                                         static_cast<unsigned>(blocks_), threads_, arguments.data(),
                                         threads_ * sizeof(V), static_cast<cudaStream_t>(stream)),
                        doing);
        });
        cuda::check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), doing);
    }

    void run(const void* x, void* y, Device& device) override {
        with_value<Complex>(type_, [&]<class V>() {
            dynamic_cast<cuda::CudaDevice&>(device).launch(
                "multiply rows", multiply_rows<V>,
                cuda::Shape::blocks(blocks_, threads_, threads_ * Size{sizeof(V)}), work_,
                static_cast<const V*>(x), static_cast<V*>(y));
        });
        device.finish();
    }

private:
    int gpu_;
    Type type_;
    Array list_;
    int threads_;
    RowWork work_;
    Size blocks_;
};

}  // namespace

std::shared_ptr<LibraryProduct> make_row_product(Device& device, const Compressed& a,
                                                 DenseLayout layout) {
    if (layout.by_columns || layout.width < least_width || a.columns.type != Type::int32 ||
        a.rows == 0 || std::max(a.rows, a.entries()) > tile_limit) {
        return nullptr;
    }
    // It takes less than cuSPARSE's workspace, whose place it has.
    constexpr Size header = sizeof(LongRows) / sizeof(int);
    const Array room = device.allocate(
        {library_workspace(a).name, Type::int32, header + (a.entries() / longest_warp_row)});
    device.set_bytes(room.data(), 0, sizeof(LongRows));
    dynamic_cast<cuda::CudaDevice&>(device).launch(
        "list long rows", list_long_rows, cuda::Shape::items(a.rows),
        tile_operand(a.view()).offsets, a.rows, room.as<LongRows>(), room.as<int>() + header);
    LongRows found{};
    device.read_back(&found, room.data(), sizeof(found));
    return found.any_too_long != 0
               ? nullptr
               : std::make_shared<RowProduct>(device.slot(), a, layout.width,
                                              room.slice(header, header + found.count));
}

}  // namespace anysize::sparse::toolkit
