// Phantoms and noise on the GPU.
#include "ct/cuda/items.cuh"
#include "ct/tools/synthetic.hpp"

namespace anysize::ct {

ANYSIZE_CT_ITEM(DrawEllipsoids);
ANYSIZE_CT_ITEM(LargestIntegral);
ANYSIZE_CT_ITEM(AddNoise);

}  // namespace anysize::ct
