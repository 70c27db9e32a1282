// X-ray computed tomography: projectors, FDK, iterative methods and total variation.
#pragma once

#include "anysize/ct/geometry.hpp"
#include "anysize/ct/project.hpp"
#include "anysize/ct/reconstruct.hpp"
#include "anysize/ct/total_variation.hpp"
