// The workspace that the GPU's radix sort needs, for planners, which run without CUDA.
#pragma once

#include "runtime/sizes.hpp"

namespace anysize {

/// Our bound on CUB's workspace, whose own query needs a GPU. `cuda::sort_pairs` checks it.
constexpr Size sort_workspace_bytes(Size count) { return (2 * count) + (256 * kib); }

}  // namespace anysize
