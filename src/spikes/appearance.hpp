// Measures of how much a unit looks like a neuron.
#pragma once

#include "spikes/templates.hpp"

namespace anysize::spikes {

/// Sets `spread` and `footprint`, where the probe has the contacts to show them.
void measure_extent(const Model& model, const Waveform& waveform, Unit& unit);

/// Adds to `spread`, in squares, the dropped echoes that lie beyond a unit's reach.
void measure_far_parts(const Model& model, Sorting& sorting);

/// Sets `lobes` and `width_ms` from the waveform on the unit's own contact.
void measure_shape(const Timing& timing, std::span<const float> samples, Unit& unit);

/// Sets each unit's `synchrony` from the spikes. Neurons that answer one stimulus scatter by a
/// tenth of a millisecond or more, and an artefact does not. Each unit has at least `in_artefacts`
/// such spikes.
void measure_synchrony(const Model& model, std::span<const Size> in_artefacts, Sorting& sorting);

}  // namespace anysize::spikes
