// Templates that the user gives.
#pragma once

#include "spikes/units.hpp"

namespace anysize::spikes {

/// The settings' templates, in the probe's order, and units that number them as given. The model
/// gets the basis that suits them.
std::pair<std::vector<Template>, Units> adopt_templates(Model& model);

}  // namespace anysize::spikes
