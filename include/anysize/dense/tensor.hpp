// The runtime's tensors, under the dense engine's name.
#pragma once

#include "anysize/tensor.hpp"

namespace anysize::dense {

using anysize::copy;
using anysize::most_axes;
using anysize::Output;
using anysize::Place;
using anysize::Shape;
using anysize::Tensor;

}  // namespace anysize::dense
