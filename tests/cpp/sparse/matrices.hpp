// Test matrices, and a reference product that shares no code with the engine.
#pragma once

#include <complex>
#include <random>
#include <vector>

#include "anysize/sparse.hpp"
#include "back_ends.hpp"

namespace anysize::test {

using Random = std::mt19937_64;

struct Triple {
    Size row;
    Size column;
    std::complex<double> value;
};

struct Storage {
    Type offsets = Type::int32;
    Type columns = Type::int32;
    Type values = Type::float64;
};

/// Entries in order of rows. Within a row they may be unsorted or repeated.
struct Matrix {
    Size rows = 0;
    Size cols = 0;
    std::vector<Triple> entries{};

    /// Adds a row of `length` distinct columns, drawn from `span` columns starting at `low`.
    /// Values are small whole numbers, so that sums are exact in any order and any type.
    void add_row(Random& random, Size length, Size low, Size span, bool complex = false);

    [[nodiscard]] Matrix transposed() const;
    [[nodiscard]] sparse::Csr stored(const Storage& storage = {}) const;
};

/// Row lengths vary up to about twice `density * cols`.
Matrix random_matrix(Random& random, Size rows, Size cols, double density, bool complex = false);

struct RowKind {
    Size a_length;
    Size b_length;
    Size span;
};

/// A product with two rows of each kind, between empty rows.
std::pair<Matrix, Matrix> operands_with(const std::vector<RowKind>& kinds, bool complex);

/// Lists every product, sorts them, and adds those in one place.
Matrix reference_product(const Matrix& a, const Matrix& b);

/// Whether `found`, on the host or a GPU, has exactly these entries.
testing::AssertionResult equals(const sparse::Csr& found, const Matrix& expected);

testing::AssertionResult is_within_plan(const Report& run, const Report& plan);

/// A copy on `gpu`, or on the host.
sparse::Csr moved_to(int gpu, const sparse::Csr& matrix);

/// A view that the engine must check.
sparse::CsrView unchecked(const sparse::Csr& matrix);

/// Keeps what is streamed to it, and checks the order of the calls.
class Collector final : public sparse::CsrWriter {
public:
    void begin(const sparse::CsrHeader& header) override;
    void write(const sparse::CsrPanel& panel) override;
    void finish() override;

    sparse::Csr matrix;
    Size next_row = 0;
    bool finished = false;
};

}  // namespace anysize::test
