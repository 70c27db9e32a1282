#include "spikes/algebra.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Jacobi>
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "spikes/kernels/common.hpp"

// Wider vectors, but no fused products, so that every processor gives the same bits.
#if defined(__x86_64__) && !defined(__clang__) && !defined(ANYSIZE_SANITIZED)
#define ANYSIZE_WIDE __attribute__((target_clones("avx2", "default")))
#else
#define ANYSIZE_WIDE
#endif

namespace anysize::spikes {
namespace {

/// Eigen's tables are by columns, so this is the transpose.
Eigen::Map<Eigen::MatrixXd> mapped(Table<double>& table) {
    return {table.values.data(), table.width, table.rows};
}

Eigen::Map<Eigen::VectorXd> mapped(std::vector<double>& values) {
    return {values.data(), std::ssize(values)};
}

/// One sweep of Jacobi's method. Returns whether anything was left to do. Eigen's own solver gives
/// slightly other vectors than those that stored checkpoints were made with.
bool sweep(Eigen::MatrixXd& a, Eigen::MatrixXd& vectors, double tolerance) {
    bool turned = false;
    for (Size p = 0; p < a.rows(); ++p) {
        for (Size q = p + 1; q < a.rows(); ++q) {
            if (Eigen::JacobiRotation<double> turn;
                std::abs(a(p, q)) > tolerance && turn.makeJacobi(a, p, q)) {
                a.applyOnTheRight(p, q, turn);
                a.applyOnTheLeft(p, q, turn.adjoint());
                vectors.applyOnTheRight(p, q, turn);
                turned = true;
            }
        }
    }
    return turned;
}

}  // namespace

Eigenpairs::Eigenpairs(Table<double> matrix) : vectors(matrix.rows, matrix.rows) {
    constexpr int most_sweeps = 30;
    const Size n = matrix.rows;
    Eigen::MatrixXd a = mapped(matrix);
    Eigen::MatrixXd turned = Eigen::MatrixXd::Identity(n, n);
    const double tolerance = 1e-9 * a.diagonal().cwiseAbs().sum();
    for (int i = 0; i < most_sweeps && sweep(a, turned, tolerance); ++i) {
    }
    std::vector<Size> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Size i) { return a(i, i); });
    for (Size i = 0; i < n; ++i) {
        values.push_back(a(order[i], order[i]));
        mapped(vectors).col(i) = turned.col(order[i]);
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
    const Eigen::VectorXd sides = mapped(right);
    mapped(right) = Eigen::VectorXd(mapped(matrix).ldlt().solve(sides));
    return right;
}

ANYSIZE_WIDE float dot(std::span<const float> a, std::span<const float> b) {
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

ANYSIZE_WIDE void add_scaled(std::span<float> to, float factor, std::span<const float> from) {
    for (std::size_t i = 0; i < to.size(); ++i) {
        to[i] += factor * from[i];
    }
}

ANYSIZE_WIDE void add_squares(std::span<float> to, float factor, std::span<const float> from) {
    for (std::size_t i = 0; i < to.size(); ++i) {
        to[i] += factor * from[i] * from[i];
    }
}

ANYSIZE_WIDE void combine(std::span<float> to, std::span<const float> factors, const float* rows,
                          Size stride) {
    constexpr Size lanes = 32;
    const Size count = std::ssize(to);
    if (count < lanes) {
        std::ranges::fill(to, 0);
        for (Size r = 0; r < std::ssize(factors); ++r) {
            add_scaled(to, factors[r], {rows + (r * stride), to.size()});
        }
        return;
    }
    for (Size next = 0; next < count; next += lanes) {
        const Size first = std::min(next, count - lanes);
        std::array<float, lanes> sums{};
        for (Size r = 0; r < std::ssize(factors); ++r) {
            const float* row = rows + (r * stride) + first;
#pragma GCC unroll 8
            for (Size lane = 0; lane < lanes; ++lane) {
                sums[lane] += factors[r] * row[lane];
            }
        }
        std::ranges::copy(sums, to.begin() + first);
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
