// Hopper's asynchronous instructions: bulk copies into a ring of shared memory, and products by
// groups of four warps. A kernel that uses them has its body under `#ifdef ANYSIZE_ON_HOPPER`, and
// is launched only where `tensor_cores` says so.
#pragma once

#include <cstdint>

#include "runtime/launch/cuda/warp.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ANYSIZE_ON_HOPPER
#endif

namespace anysize::dense::hopper {

inline constexpr int group_threads = 128;
/// One product is of 64 rows by 128 rows, 16 numbers deep.
inline constexpr int left_rows = 64;
inline constexpr int right_rows = 128;
inline constexpr int depth = 16;

/// An operand in shared memory is a run of slabs. Each has 8 numbers of each of its 128 rows.
inline constexpr int slab_bytes = right_rows * 16;

constexpr Size ring_bytes(int stages, int stage_bytes) { return Size{stages} * (stage_bytes + 16); }

#ifdef ANYSIZE_ON_HOPPER

/// Of a block's groups, the first fills the ring and gives its registers to the others.
template <int own_registers, int others_registers, class Produce, class Consume>
__device__ __forceinline__ void divide_labour(const Produce& produce, const Consume& consume) {
    const int group = __shfl_sync(cuda::all_lanes, threadIdx.x / group_threads, 0);
    if (group == 0) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(own_registers));
        if (threadIdx.x == 0) {
            produce();
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(others_registers));
        consume(group - 1);
    }
}

/// Stages in the block's dynamic shared memory. Every thread keeps its own place in them.
template <int stages, int stage_bytes>
class Ring {
public:
    /// The whole block calls it. All warps but the first group's must release every stage.
    __device__ Ring()
        : base_(static_cast<unsigned>(__cvta_generic_to_shared(cuda::shared_memory()))) {
        if (threadIdx.x < stages) {
            const unsigned filled = base_ + (stages * stage_bytes) + (16 * threadIdx.x);
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(filled));
            asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(filled + 8),
                         "r"((blockDim.x - group_threads) / cuda::warp_size));
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        }
        __syncthreads();
    }

    /// Waits until the stage is free. It counts as filled once `bytes` have been copied to it.
    __device__ void claim(int bytes) const {
        await(filled() + 8, phase_ ^ 1U);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(filled()),
                     "r"(bytes)
                     : "memory");
    }

    __device__ void copy(int offset, const void* from, int bytes) const {
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
            "[%0], [%1], %2, [%3];" ::"r"(address() + offset),
            "l"(from), "r"(bytes), "r"(filled())
            : "memory");
    }

    __device__ void await_filled() const { await(filled(), phase_); }

    __device__ void release() const {
        __syncwarp();
        if (cuda::lane_id() == 0) {
            asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(filled() + 8) : "memory");
        }
    }

    /// For a stage that was read through `data`. An arrival does not wait for loads in flight, and
    /// the next copy could overtake them.
    __device__ void release_after_loads() const {
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        release();
    }

    __device__ void advance() {
        if (++stage_ == stages) {
            stage_ = 0;
            phase_ ^= 1U;
        }
    }

    [[nodiscard]] __device__ unsigned address() const { return base_ + (stage_ * stage_bytes); }
    [[nodiscard]] __device__ const char* data() const {
        return cuda::shared_memory() + (stage_ * stage_bytes);
    }

private:
    [[nodiscard]] __device__ unsigned filled() const {
        return base_ + (stages * stage_bytes) + (16 * stage_);
    }

    static __device__ void await(unsigned barrier, unsigned phase) {
        asm volatile(
            "{\n.reg .pred done;\nagain:\n"
            "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
            "@!done bra again;\n}" ::"r"(barrier),
            "r"(phase)
            : "memory");
    }

    unsigned base_;
    int stage_ = 0;
    unsigned phase_ = 0;
};

/// A thread's part of a product: elements 4j and 4j + 1 are in row 16 warp + lane / 4, at columns
/// 8j + 2 (lane % 4) and the next. Elements 4j + 2 and 4j + 3 are 8 rows further down.
using Sums = float[left_rows * right_rows / group_threads];

/// A thread's part of the left operand: a pair of numbers from each of its two rows, and then the
/// pairs 8 further along.
using Fragment = unsigned[4];

#define ANYSIZE_EIGHT_SUMS(i)                                                     \
    "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), \
        "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define ANYSIZE_ALL_SUMS                                                                          \
    ANYSIZE_EIGHT_SUMS(0), ANYSIZE_EIGHT_SUMS(8), ANYSIZE_EIGHT_SUMS(16), ANYSIZE_EIGHT_SUMS(24), \
        ANYSIZE_EIGHT_SUMS(32), ANYSIZE_EIGHT_SUMS(40), ANYSIZE_EIGHT_SUMS(48),                   \
        ANYSIZE_EIGHT_SUMS(56)
#define ANYSIZE_PRODUCT_OF(type)                                                      \
    asm volatile(                                                                     \
        "{\n.reg .pred adds;\nsetp.ne.b32 adds, %69, 0;\n"                            \
        "wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type                  \
        " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "    \
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, " \
        "%31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, " \
        "%46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, " \
        "%61, %62, %63}, {%64, %65, %66, %67}, %68, adds, 1, 1, 0;\n}"                \
        : ANYSIZE_ALL_SUMS                                                            \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(descriptor),    \
          "r"(static_cast<int>(adds)))

/// Starts sums (+)= left · rightᵀ, where `right` is the shared address of two slabs. It stands
/// between `begin_products` and `end_products`.
template <Type type>
__device__ __forceinline__ void multiply(Sums& sums, const Fragment& left, unsigned right,
                                         bool adds) {
    constexpr std::uint64_t next_rows = 8 * 16;
    constexpr std::uint64_t strides =
        (std::uint64_t{slab_bytes / 16} << 16) | (next_rows / 16 << 32);
    const std::uint64_t descriptor = strides | (right / 16);
    if constexpr (type == Type::float16) {
        ANYSIZE_PRODUCT_OF("f16");
    } else {
        ANYSIZE_PRODUCT_OF("bf16");
    }
}

__device__ __forceinline__ void begin_products(Sums& sums) {
    asm volatile("wgmma.fence.sync.aligned;" : ANYSIZE_ALL_SUMS::"memory");
}

/// Waits for them.
__device__ __forceinline__ void end_products(Sums& sums) {
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;"
                 : ANYSIZE_ALL_SUMS::"memory");
}

#undef ANYSIZE_PRODUCT_OF
#undef ANYSIZE_ALL_SUMS
#undef ANYSIZE_EIGHT_SUMS

/// The first of a thread's two rows.
__device__ inline int own_row() {
    return (16 * (cuda::warp_in_block() % 4)) + (cuda::lane_id() / 4);
}

#endif

}  // namespace anysize::dense::hopper
