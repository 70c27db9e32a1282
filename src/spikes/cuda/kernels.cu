// The sorter's kernels on the GPU.
#include "runtime/launch/cuda/team.cuh"
#include "spikes/kernels/embed.hpp"
#include "spikes/kernels/filter.hpp"
#include "spikes/kernels/preprocess.hpp"
#include "spikes/kernels/pursuit.hpp"
#include "spikes/kernels/reference.hpp"

namespace anysize {

ANYSIZE_GPU_TEAMS(spikes::HighPass);
ANYSIZE_GPU_TEAMS(spikes::FindFaults);
ANYSIZE_GPU_TEAMS(spikes::MarkFaults);
ANYSIZE_GPU_TEAMS(spikes::SubtractReference);
ANYSIZE_GPU_TEAMS(spikes::SubtractArtefacts);
ANYSIZE_GPU_TEAMS(spikes::Filter<1>);
ANYSIZE_GPU_TEAMS(spikes::Filter<spikes::template_rank>);
ANYSIZE_GPU_TEAMS(spikes::FindPeaks);
ANYSIZE_GPU_TEAMS(spikes::ExtractFeatures);
ANYSIZE_GPU_TEAMS(spikes::Pursuit);
ANYSIZE_GPU_TEAMS(spikes::Embed);

}  // namespace anysize
