// The table of methods.
#pragma once

#include "ct/solvers/solvers.hpp"

namespace anysize::ct {

struct Method {
    MethodInfo info;
    void (*solve)(System&, const Variant&) = nullptr;  ///< Null for FDK.
    Variant variant{};
};

/// Throws InvalidInput for an unknown method, or for a setting that does not suit it.
const Method& checked_method(const ReconstructOptions& how);

}  // namespace anysize::ct
