// The GPU's instances of the kernels that both back ends share.
#include "ct/cuda/items.cuh"
#include "ct/filter.hpp"
#include "ct/pointwise.hpp"
#include "ct/solvers/system.hpp"
#include "ct/stencils.hpp"

namespace anysize::ct {

ANYSIZE_CT_ITEM(Fill);
ANYSIZE_CT_ITEM(Arithmetic);
ANYSIZE_CT_ITEM(Reach);
ANYSIZE_CT_ITEM(FindNotFinite);
ANYSIZE_CT_ITEM(WeighColumns);

ANYSIZE_CT_ITEM(MakeRamp);
ANYSIZE_CT_ITEM(MakeResponse);
ANYSIZE_CT_ITEM(PackLines);
ANYSIZE_CT_ITEM(ApplyResponse);
ANYSIZE_CT_ITEM(UnpackLines);
ANYSIZE_CT_ITEM(MaskOutside);

ANYSIZE_CT_ITEM(TvGradient);
ANYSIZE_CT_ITEM(DualStep);
ANYSIZE_CT_ITEM(PrimalStep);
ANYSIZE_CT_ITEM(TvWeights);
ANYSIZE_CT_ITEM(WeightedLaplacian);

}  // namespace anysize::ct
