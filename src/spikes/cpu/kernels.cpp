// The sorter's kernels on the CPU.
#ifndef __clang__
#pragma GCC optimize("no-predictive-commoning")  // it keeps the filters' samples on the stack
#endif

#include "runtime/launch/cpu_team.hpp"
#include "spikes/kernels/embed.hpp"
#include "spikes/kernels/filter.hpp"
#include "spikes/kernels/preprocess.hpp"
#include "spikes/kernels/pursuit.hpp"
#include "spikes/kernels/reference.hpp"

namespace anysize {

ANYSIZE_CPU_TEAMS(spikes::HighPass);
ANYSIZE_CPU_TEAMS(spikes::FindFaults);
ANYSIZE_CPU_TEAMS(spikes::MarkFaults);
ANYSIZE_CPU_TEAMS(spikes::SubtractReference);
ANYSIZE_CPU_TEAMS(spikes::SubtractArtefacts);
ANYSIZE_CPU_TEAMS(spikes::Filter<1>);
ANYSIZE_CPU_TEAMS(spikes::Filter<spikes::template_rank>);
ANYSIZE_CPU_TEAMS(spikes::FindPeaks);
ANYSIZE_CPU_TEAMS(spikes::ExtractFeatures);
ANYSIZE_CPU_TEAMS(spikes::Pursuit);
ANYSIZE_CPU_TEAMS(spikes::Embed);

}  // namespace anysize
