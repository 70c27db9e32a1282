// Numbers in columns of fixed width, as Fortran writes them under a format such as (1P3D24.15).
#pragma once

#include <string_view>
#include <vector>

#include "anysize/array.hpp"

namespace anysize::sparse {

struct FortranFormat {
    /// From the text between its brackets. Throws SyntaxError.
    explicit FortranFormat(std::string_view text);

    /// Replaces `fields` with the line's first `count`. They may touch, or be narrower than the
    /// format says if spaces part them, as programs in other languages write them.
    void split(std::string_view line, Size count, std::vector<std::string_view>& fields) const;

    /// Also reads 1.5-100 and 1.5E 02, and applies the scale factor where Fortran does.
    [[nodiscard]] double real(std::string_view field) const;

    Size per_line = 1;
    Size width = 0;
    Size decimals = 0;
    Size scale = 0;
};

}  // namespace anysize::sparse
