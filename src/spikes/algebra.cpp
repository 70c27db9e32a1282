#include "spikes/algebra.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "spikes/kernels/common.hpp"

namespace anysize::spikes {
namespace {

void rotate(std::span<double> a, std::span<double> b, double cosine, double sine) {
    for (std::size_t i = 0; i < a.size(); ++i) {
        const double first = a[i];
        a[i] = (cosine * first) - (sine * b[i]);
        b[i] = (sine * first) + (cosine * b[i]);
    }
}

/// One sweep of Jacobi's method. Returns whether anything was left to do.
bool sweep(Table<double>& a, Table<double>& vectors, double tolerance) {
    bool turned = false;
    for (Size p = 0; p < a.rows; ++p) {
        for (Size q = p + 1; q < a.rows; ++q) {
            const double off = a[p][q];
            if (!(std::abs(off) > tolerance)) {
                continue;
            }
            turned = true;
            const double ratio = (a[q][q] - a[p][p]) / (2 * off);
            const double tangent =
                std::copysign(1.0, ratio) / (std::abs(ratio) + std::sqrt(1 + (ratio * ratio)));
            const double cosine = 1 / std::sqrt(1 + (tangent * tangent));
            const std::array diagonal{a[p][p] - (tangent * off), a[q][q] + (tangent * off)};
            rotate(a[p], a[q], cosine, tangent * cosine);
            rotate(vectors[p], vectors[q], cosine, tangent * cosine);
            a[p][p] = diagonal[0];
            a[q][q] = diagonal[1];
            a[p][q] = a[q][p] = 0;
            for (Size i = 0; i < a.rows; ++i) {
                a[i][p] = a[p][i];
                a[i][q] = a[q][i];
            }
        }
    }
    return turned;
}

}  // namespace

Eigenpairs::Eigenpairs(Table<double> matrix) : vectors(matrix.rows, matrix.rows) {
    constexpr int most_sweeps = 30;
    const Size n = matrix.rows;
    Table<double> turned(n, n);
    double trace = 0;
    for (Size i = 0; i < n; ++i) {
        turned[i][i] = 1;
        trace += std::abs(matrix[i][i]);
    }
    for (int i = 0; i < most_sweeps && sweep(matrix, turned, 1e-9 * trace); ++i) {
    }
    std::vector<Size> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Size i) { return matrix[i][i]; });
    for (Size i = 0; i < n; ++i) {
        values.push_back(matrix[order[i]][order[i]]);
        std::ranges::copy(turned[order[i]], vectors[i].begin());
    }
}

Table<double> Eigenpairs::power(double exponent, double ridge) const {
    Table<double> result(vectors.rows, vectors.rows);
    for (Size k = 0; k < vectors.rows; ++k) {
        const double value = std::pow(std::max(values[k], 0.0) + ridge, exponent);
        for (Size i = 0; i < vectors.rows; ++i) {
            for (Size j = 0; j < vectors.rows; ++j) {
                result[i][j] += value * vectors[k][i] * vectors[k][j];
            }
        }
    }
    return result;
}

std::vector<double> solve(Table<double> matrix, std::vector<double> right) {
    const Size n = matrix.rows;
    for (Size k = 0; k < n; ++k) {
        for (Size i = k + 1; i < n; ++i) {
            const double factor = matrix[i][k] / matrix[k][k];
            for (Size j = k; j < n; ++j) {
                matrix[i][j] -= factor * matrix[k][j];
            }
            right[i] -= factor * right[k];
        }
    }
    for (Size k = n - 1; k >= 0; --k) {
        for (Size j = k + 1; j < n; ++j) {
            right[k] -= matrix[k][j] * right[j];
        }
        right[k] /= matrix[k][k];
    }
    return right;
}

float dot(std::span<const float> a, std::span<const float> b) {
    constexpr std::size_t lanes = 16;
    std::array<float, lanes> sums{};
    const std::size_t whole = a.size() / lanes * lanes;
    for (std::size_t i = 0; i < whole; i += lanes) {
#pragma GCC unroll 4
        for (std::size_t lane = 0; lane < lanes; ++lane) {
            sums[lane] += a[i + lane] * b[i + lane];
        }
    }
    return std::inner_product(a.begin() + whole, a.end(), b.begin() + whole,
                              std::reduce(sums.begin(), sums.end()));
}

void add_scaled(std::span<float> to, float factor, std::span<const float> from) {
    for (std::size_t i = 0; i < to.size(); ++i) {
        to[i] += factor * from[i];
    }
}

float quantile(std::vector<float> values, double share) {
    if (values.empty()) {
        return 0;
    }
    const auto place = values.begin() + std::min(static_cast<Size>(share * std::ssize(values)),
                                                 std::ssize(values) - 1);
    std::ranges::nth_element(values, place);
    return *place;
}

Top top_of(std::span<const float> values) {
    const auto top = std::max_element(values.begin() + 1, values.end() - 1);
    const Summit summit(top[-1], top[0], top[1]);
    return {summit.value, static_cast<float>(top - values.begin()) +
                              (static_cast<float>(summit.shift - no_shift) / shift_steps)};
}

void blur(std::span<float> values, Size stride, double sigma) {
    const Size count = ceil_div(std::ssize(values), stride);
    const auto reach = static_cast<Size>(std::ceil(3 * sigma));
    std::vector<float> padded(count + (2 * reach));
    std::vector<float> sums(count);
    for (Size i = 0; i < count; ++i) {
        padded[reach + i] = values[i * stride];
    }
    float total = 0;
    for (Size offset = -reach; offset <= reach; ++offset) {
        const auto weight = static_cast<float>(std::exp(-0.5 * offset * offset / (sigma * sigma)));
        add_scaled(sums, weight, std::span(padded).subspan(reach + offset));
        total += weight;
    }
    for (Size i = 0; i < count; ++i) {
        values[i * stride] = sums[i] / total;
    }
}

}  // namespace anysize::spikes
