// The cheap facts about a product that planning needs, from one pass over A's pattern.
#pragma once

#include <vector>

#include "anysize/sparse/csr.hpp"
#include "runtime/base/complex.hpp"
#include "runtime/device/monitor.hpp"

namespace anysize::sparse {

struct ProductBounds {
    Size products = 0;
    Size entries_at_least = 0;  ///< A row of C is as long as the longest row of B that it takes.
    Size entries_at_most = 0;   ///< And no longer than its products, or than C is wide.
    Size longest_a_row = 0;
    Size heaviest_row = 0;  ///< In products.

    ANYSIZE_HOST_DEVICE void add_row(Size a_length, Size row_products, Size longest_b_row,
                                     Size cols) {
        add({row_products, longest_b_row, row_products < cols ? row_products : cols, a_length,
             row_products});
    }

    ANYSIZE_HOST_DEVICE void add(const ProductBounds& more) {
        products += more.products;
        entries_at_least += more.entries_at_least;
        entries_at_most += more.entries_at_most;
        longest_a_row = longest_a_row < more.longest_a_row ? more.longest_a_row : longest_a_row;
        heaviest_row = heaviest_row < more.heaviest_row ? more.heaviest_row : heaviest_row;
    }
};

struct Survey : ProductBounds {
    Size rows_per_block = 1;
    std::vector<Size> work;  ///< Products plus rows, up to the end of each block of rows.
};

/// Both are for valid operands in host memory.
ProductBounds survey_rows(const CsrView& a, const CsrView& b, Range rows);
Survey survey(const CsrView& a, const CsrView& b, Monitor& monitor);

/// The ends of `parts` runs of `rows` with about equal work. There are no more parts than rows.
std::vector<Size> balanced_ends(const Survey& survey, Range rows, Size parts);

}  // namespace anysize::sparse
