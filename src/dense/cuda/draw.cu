// Random draws on the GPU: one thread for each element.
#include "dense/arrays/distributions.hpp"
#include "dense/cuda/items.cuh"

namespace anysize::dense::arrays {

template void execute_on_gpu(Device&, const Draw&);

}  // namespace anysize::dense::arrays
