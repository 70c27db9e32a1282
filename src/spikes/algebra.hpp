// Small dense algebra on the host.
#pragma once

#include <span>
#include <vector>

#include "runtime/checkpoint/archive.hpp"

namespace anysize::spikes {

/// A table by rows.
template <class T>
struct Table {
    Size rows = 0;
    Size width = 0;
    std::vector<T> values{};

    Table() = default;
    Table(Size row_count, Size row_width, T fill = {})
        : rows(row_count), width(row_width), values(row_count * row_width, fill) {}

    bool operator==(const Table&) const = default;
    void exchange(Archive& archive) { archive(rows, width, values); }

    std::span<T> operator[](Size row) { return std::span(values).subspan(row * width, width); }
    std::span<const T> operator[](Size row) const {
        return std::span(values).subspan(row * width, width);
    }
};

/// Of a symmetric matrix, by falling value. The vectors are rows.
struct Eigenpairs {
    std::vector<double> values;
    Table<double> vectors;

    explicit Eigenpairs(Table<double> matrix);

    /// The matrix with the same vectors, and the values `(value + ridge)^exponent`.
    [[nodiscard]] Table<double> power(double exponent, double ridge) const;
};

/// Solves a positive definite system.
std::vector<double> solve(Table<double> matrix, std::vector<double> right);

float dot(std::span<const float> a, std::span<const float> b);

/// `to += factor * from`.
void add_scaled(std::span<float> to, float factor, std::span<const float> from);

/// `to += factor * from * from`.
void add_squares(std::span<float> to, float factor, std::span<const float> from);

/// `to[i]` becomes the sum over r of `factors[r] * rows[r * stride + i]`.
void combine(std::span<float> to, std::span<const float> factors, const float* rows, Size stride);

/// The median size of normal values.
inline constexpr float median_per_sigma = 0.6745F;

/// The value below which `share` of them lie, or 0 if there are none.
float quantile(std::vector<float> values, double share);
inline float median(std::vector<float> values) { return quantile(std::move(values), 0.5); }

/// The largest of three or more values, the ends aside, placed between them by a parabola.
struct Top {
    float value;
    float place;
};
Top top_of(std::span<const float> values);

/// Convolves every `stride`-th value from the first with a Gaussian, as if zeros lay beyond.
void blur(std::span<float> values, Size stride, double sigma);

}  // namespace anysize::spikes
