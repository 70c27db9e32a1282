// The table of methods.
#pragma once

#include "ct/solvers/solvers.hpp"

namespace anysize::ct {

struct Method {
    MethodInfo info;
    void (*solve)(System&, const Variant&) = nullptr;  ///< Null for FDK.
    Variant variant{};
};

/// Whether `require_option` would pass.
bool has_option(const ReconstructOptions& how, std::string_view option);

/// Throws InvalidInput for an unknown method, or for an option or a setting that does not suit it.
const Method& checked_method(const ReconstructOptions& how);

}  // namespace anysize::ct
