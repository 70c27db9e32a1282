// Radix sort on the GPU, through CUB. It has a file to itself because CUB is slow to compile.
#pragma once

#include <cstdint>

#include "runtime/cuda/cuda_device.hpp"

namespace anysize::cuda {

/// Our bound on CUB's workspace, whose own query needs a GPU. `sort_pairs` checks it.
constexpr Size sort_workspace_bytes(Size count) { return (2 * count) + (256 * kib); }

struct Pairs {
    std::uint64_t* keys;
    int* values;
};

/// Queues a stable sort of fewer than 2^31 pairs by the low `key_bits` of their keys. It uses both
/// `pairs` and `spare`, and returns the one that will hold the result.
Pairs sort_pairs(CudaDevice& device, Pairs pairs, Pairs spare, Size count, int key_bits,
                 const Array& workspace);

}  // namespace anysize::cuda
