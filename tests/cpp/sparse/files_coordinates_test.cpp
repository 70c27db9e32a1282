// from_coordinates, against sums kept in a map.
#include <cstdint>
#include <vector>

#include "sparse/files_support.hpp"

namespace anysize::sparse::files_test {
namespace {

template <class Index, class Value>
void expect_as_a_map(Size rows, Size cols, Size count, std::mt19937& random) {
    std::vector<Index> row_indices;
    std::vector<Size> column_indices;
    std::vector<Value> values;
    EntryMap expected;
    for (Size k = 0; k < count; ++k) {
        row_indices.push_back(static_cast<Index>(random() % rows));
        column_indices.push_back(static_cast<Size>(random() % cols));
        values.push_back(static_cast<Value>(static_cast<float>(k % 9) - 4));
        expected[{row_indices.back(), column_indices.back()}] += Complex(values.back());
    }
    const Csr matrix = from_coordinates(rows, cols, view_of(row_indices), view_of(column_indices),
                                        view_of(values));
    EXPECT_EQ(matrix.values.type(), type_of<Value>());
    EXPECT_EQ(matrix.columns.type(), Type::int32);
    EXPECT_TRUE(entries_of(matrix) == expected) << rows << " x " << cols << ", " << count;
}

TEST(FromCoordinates, MatchesAMapOnRandomShapes) {
    std::mt19937 random(2);
    for (Size rows = 0; rows < 8; ++rows) {
        for (Size cols = 0; cols < 8; ++cols) {
            const Size count = std::uniform_int_distribution<Size>(0, 2 * rows * cols)(random);
            expect_as_a_map<std::int32_t, float>(rows, cols, count, random);
            expect_as_a_map<std::int64_t, double>(rows, cols, count, random);
            expect_as_a_map<std::int64_t, std::complex<float>>(rows, cols, count, random);
            expect_as_a_map<std::int32_t, Complex>(rows, cols, count, random);
        }
    }
    expect_as_a_map<std::int32_t, double>(3000, 40, 300'000, random);
}

TEST(FromCoordinates, APatternNeedsNoValues) {
    const std::vector rows{1, 0, 1};
    const std::vector columns{2, 1, 2};
    const Csr matrix =
        from_coordinates(2, 3, view_of(rows), view_of(columns), {nullptr, 3, Type::float32});
    const int* stored = matrix.columns.as<int>();
    EXPECT_EQ(matrix.values.data(), nullptr);
    EXPECT_EQ(matrix.values.type(), Type::float32);
    EXPECT_EQ(std::vector(stored, stored + matrix.entries()), (std::vector{1, 2}));
}

TEST(FromCoordinates, RefusesBadInput) {
    const auto refusal = [](Size rows, const auto& indices, const auto& values) {
        return failure_of([&] {
            from_coordinates(rows, 2, view_of(indices), view_of(indices), view_of(values));
        });
    };
    const std::vector values{1.0, 2.0};
    EXPECT_TRUE(mentions(refusal(3, std::vector{0, 3}, values), "Entry 1 has row index 3"));
    EXPECT_TRUE(mentions(refusal(3, std::vector{2, 0}, values), "Entry 0 has column index 2"));
    EXPECT_TRUE(mentions(refusal(3, std::vector{0, -1}, values), "row index -1"));
    EXPECT_TRUE(mentions(refusal(3, std::vector{0}, values), "1 column indices and 2 values"));
    EXPECT_TRUE(mentions(refusal(-3, std::vector{0, 0}, values), "-3 x 2"));
    EXPECT_TRUE(mentions(refusal(3, values, values), "row indices are float64"));
    EXPECT_TRUE(mentions(refusal(3, std::vector{0}, std::vector{0}), "values are int32"));
}

}  // namespace
}  // namespace anysize::sparse::files_test
