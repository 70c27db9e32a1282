// The grammar of Matrix Market: the banner, the size line and the lines of entries.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "anysize/errors.hpp"
#include "sparse/files/assemble.hpp"

namespace anysize::sparse {

/// A fault in the line being parsed. The reader adds the file's name and the line's number.
class SyntaxError : public InvalidInput {
public:
    using InvalidInput::InvalidInput;
};

struct MarketHeader {
    bool array = false;  ///< Values alone, column by column, in place of coordinates.
    int numbers = 1;     ///< Per value: 0 for a pattern, 2 for complex.
    bool integers = false;
    Symmetry symmetry = Symmetry::general;
    Size rows = 0;
    Size cols = 0;
    Size entries = 0;  ///< Lines that must follow.

    [[nodiscard]] int fields() const { return numbers + (array ? 0 : 2); }
    [[nodiscard]] Type value_type() const {
        return numbers == 2 ? Type::complex128 : Type::float64;
    }
};

struct MarketEntries {
    std::vector<Size> rows;  ///< From 0. An array's lines have no indices.
    std::vector<Size> columns;
    std::vector<double> numbers;  ///< Two per complex value; a 1 per entry of a pattern.
    Size count = 0;
    Size lines = 0;  ///< Parsed, the faulty one included.
};

/// Both throw SyntaxError. A count is a whole number from 0 up, and `what` names it.
double parse_number(std::string_view field);
Size parse_count(std::string_view what, std::string_view field);

/// float64 holds every integer that is smaller than this in size.
inline constexpr double exact_integers = 0x1p53;

/// `remedy` tells how to make it a real number.
[[noreturn]] void refuse_large_integer(std::string_view field, std::string_view remedy);

/// Whether the line is only spaces, or those and a comment.
bool is_blank(std::string_view line);

/// Reads the banner into `header`, or returns false for a line of spaces or a plain comment.
bool parse_banner(std::string_view line, MarketHeader& header);

void parse_sizes(std::string_view line, MarketHeader& header);

/// Replaces `entries` with those of `text`, which must hold no more than `limit`.
void parse_entries(std::string_view text, const MarketHeader& header, Size limit,
                   MarketEntries& entries);

void check_line_length(std::string_view block);

}  // namespace anysize::sparse
