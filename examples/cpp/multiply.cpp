// Multiplies two sparse matrices in host memory, on a GPU if there is one.
//
//   | 1 0 2 |   | 0 4 |   | 12 4 |
//   | 0 3 0 | x | 5 0 | = | 15 0 |
//               | 6 0 |
#include <algorithm>
#include <array>
#include <iostream>
#include <span>

#include <anysize/sparse.hpp>

int main() try {
    using anysize::view_of;
    namespace sparse = anysize::sparse;

    const std::array a_offsets{0, 2, 3};
    const std::array a_columns{0, 2, 1};
    const std::array a_values{1.0, 2.0, 3.0};
    const sparse::CsrView a{2, 3, view_of(a_offsets), view_of(a_columns), view_of(a_values)};

    const std::array b_offsets{0, 1, 2, 3};
    const std::array b_columns{1, 0, 0};
    const std::array b_values{4.0, 5.0, 6.0};
    const sparse::CsrView b{3, 2, view_of(b_offsets), view_of(b_columns), view_of(b_values)};

    const auto [c, report] = sparse::multiply(a, b, {}, {.memory = anysize::parse_size("256MiB")});

    const bool right =
        std::ranges::equal(std::span(c.offsets.as<int>(), c.rows + 1), std::array{0, 2, 3}) &&
        std::ranges::equal(std::span(c.columns.as<int>(), c.entries()), std::array{0, 1, 0}) &&
        std::ranges::equal(std::span(c.values.as<double>(), c.entries()), std::array{12, 4, 15});
    std::cout << "C has " << c.entries() << " entries, computed on " << report.device << ": "
              << (right ? "correct" : "WRONG") << '\n';
    return right ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
