// Fills in a Sorting.
#pragma once

#include "spikes/noise.hpp"
#include "spikes/units.hpp"

namespace anysize::spikes {

/// The channels, the whitening and the drift.
void report_preprocessing(const Model& model, const Noise& noise, Sorting& sorting);

/// The spikes, without duplicates, and the units with their templates and quality.
void report_units(const Model& model, std::span<const Template> templates, const Units& units,
                  const Found& found, Sorting& sorting);

}  // namespace anysize::spikes
