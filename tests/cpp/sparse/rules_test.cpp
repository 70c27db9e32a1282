// Semirings, filters, ordered sums and stored patterns, with rows of every class.
#include <map>

#include "sparse/matrices.hpp"

namespace anysize::test {
namespace {

using sparse::multiply;
using sparse::Semiring;

const std::vector<RowKind> kinds{{1, 40, 900},       {3, 5, 30},        {8, 8, 70'000},
                                 {9, 30, 33},        {33, 27, 26'000},  {40, 3, 5'000'000},
                                 {70, 200, 250'000}, {200, 300, 3'000}, {1100, 3, 900}};
/// Too long for shared memory, and too wide for one window.
const std::vector<RowKind> huge_kinds{{3, 5, 30}, {4, 30'000, 60'000}, {12, 4'000, 9'000'000}};

Matrix in_semiring(const Matrix& a, const Matrix& b, Semiring semiring) {
    std::map<std::pair<Size, Size>, double> sums;
    for (const Triple& left : a.entries) {
        for (const Triple& right :
             std::ranges::equal_range(b.entries, left.column, {}, &Triple::row)) {
            const double x = left.value.real();
            const double y = right.value.real();
            const double product = semiring == Semiring::min_plus    ? x + y
                                   : semiring == Semiring::max_times ? x * y
                                                                     : (x != 0 && y != 0 ? 1 : 0);
            double& sum = sums.try_emplace({left.row, right.column}, product).first->second;
            sum = semiring == Semiring::min_plus ? std::min(sum, product) : std::max(sum, product);
        }
    }
    Matrix c{a.rows, b.cols};
    for (const auto& [place, sum] : sums) {
        c.entries.push_back({place.first, place.second, sum});
    }
    return c;
}

Matrix top_of(const Matrix& c, Size k) {
    Matrix top{c.rows, c.cols};
    for (Size row = 0; row < c.rows; ++row) {
        const auto all = std::ranges::equal_range(c.entries, row, {}, &Triple::row);
        std::vector<Triple> own(all.begin(), all.end());
        std::ranges::stable_sort(own, std::greater(),
                                 [](const Triple& entry) { return entry.value.real(); });
        own.resize(std::min(k, std::ssize(own)));
        std::ranges::sort(own, {}, &Triple::column);
        top.entries.insert(top.entries.end(), own.begin(), own.end());
    }
    return top;
}

class SparseRules : public OnBothBackEnds {
protected:
    [[nodiscard]] static sparse::Csr placed(const Matrix& matrix, const Storage& storage = {}) {
        return moved_to(GetParam() == "cuda" ? 0 : on_host, matrix.stored(storage));
    }
};

TEST_P(SparseRules, SemiringsMatchTheirDefinitions) {
    for (const auto& [list, type] :
         {std::pair{kinds, Type::float32}, {huge_kinds, Type::float64}}) {
        const auto [a, b] = operands_with(list, false);
        const sparse::Csr left = placed(a, {.values = type});
        const sparse::Csr right = placed(b, {.values = type});
        for (const Semiring semiring :
             {Semiring::min_plus, Semiring::max_times, Semiring::or_and}) {
            EXPECT_TRUE(
                equals(multiply(left.view(), right.view(), {.semiring = semiring}, options).value,
                       in_semiring(a, b, semiring)));
        }
    }
}

TEST_P(SparseRules, FiltersKeepWhatTheyShould) {
    for (const auto& list : {kinds, huge_kinds}) {
        const auto [a, b] = operands_with(list, false);
        const Matrix c = reference_product(a, b);
        const sparse::Csr left = placed(a);
        const sparse::Csr right = placed(b);
        const auto product = [&](const sparse::MultiplyOptions& how) {
            return multiply(left.view(), right.view(), how, options).value;
        };
        for (const Size k : {0, 1, 10, 32, 33}) {
            EXPECT_TRUE(equals(product({.top_k = k}), top_of(c, k))) << k;
        }
        Matrix large = c;
        std::erase_if(large.entries, [](const Triple& entry) { return std::abs(entry.value) < 4; });
        EXPECT_TRUE(equals(product({.threshold = 4, .top_k = 5}), top_of(large, 5)));
        const sparse::Csr mask = placed(large);
        EXPECT_TRUE(equals(product({.mask = mask.view()}), large));
        EXPECT_EQ(sparse::count(left.view(), right.view(),
                                {.mask = mask.view(), .complement = true}, options)
                      .value,
                  c.entries.size() - large.entries.size());
        EXPECT_EQ(sparse::count(left.view(), right.view(), {}, options).value, c.entries.size());
    }
}

TEST_P(SparseRules, OrderedSumsHaveTheSameBitsInEverySplit) {
    for (const auto& list : {kinds, huge_kinds}) {
        auto [a, b] = operands_with(list, false);
        Random random(5);
        for (Triple& entry : b.entries) {
            entry.value = std::normal_distribution<double>()(random);
        }
        const auto values = [&](const Options& where) {
            const sparse::Csr c =
                multiply(a.stored().view(), b.stored().view(), {.reproducible = true}, where).value;
            return std::vector(c.values.as<double>(), c.values.as<double>() + c.entries());
        };
        Options split = options;
        split.like = parse_profiles("gt650m,p5000");
        split.memory = 600'000;
        EXPECT_EQ(values(split), values(options));
    }
}

TEST_P(SparseRules, AStoredPatternTakesNewValues) {
    for (const auto& [list, columns] :
         {std::pair{kinds, Type::int64}, {kinds, Type::int32}, {huge_kinds, Type::int32}}) {
        auto [a, b] = operands_with(list, false);
        const sparse::Csr right = placed(b, {.columns = columns});
        const sparse::Product product(unchecked(placed(a)), unchecked(right), {}, options);
        for (Triple& entry : a.entries) {
            entry.value += static_cast<double>(entry.column % 3);
        }
        const sparse::Csr left = placed(a);
        EXPECT_TRUE(equals(product.multiply(left.values.view(), right.values.view(), options).value,
                           reference_product(a, b)));
        EXPECT_TRUE(says(error_from<InvalidInput>([&] {
                             (void)product.multiply(right.values.view(), right.values.view(),
                                                    options);
                         }),
                         "stored pattern"));
    }
}

ANYSIZE_ON_BOTH_BACK_ENDS(SparseRules);

}  // namespace
}  // namespace anysize::test
