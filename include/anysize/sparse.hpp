// The sparse engine.
#pragma once

#include "anysize/errors.hpp"           // IWYU pragma: export
#include "anysize/sparse/csr.hpp"       // IWYU pragma: export
#include "anysize/sparse/files.hpp"     // IWYU pragma: export
#include "anysize/sparse/multiply.hpp"  // IWYU pragma: export
