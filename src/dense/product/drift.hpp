// Long sums in float32 on a GPU. Terms that are nearly equal all round one way, so that their sum
// drifts by 1e-5 in a thousand additions. Short runs cure that, but cost speed: so a sample of the
// sums says whether a product needs them.
#pragma once

#include <cmath>
#include <cstdint>

#include "dense/algebra/kernels.hpp"
#include "dense/blas.hpp"

namespace anysize::dense::product {

/// Replays a stretch of one sum, on a total as large as it will grow. Gives the square of its error
/// over what rounding at random would give, or -1 if its terms are 0 or mostly cancel.
struct SampleDrift {
    static constexpr int terms = 128;

    algebra::Matrix a;
    algebra::Matrix b;
    float* ratios;

    ANYSIZE_HOST_DEVICE void operator()(Size index) const {
        const Size parts = a.type == Type::complex64 ? 2 : 1;
        // Multiples of three irrational numbers spread the samples evenly.
        const auto spread = [index](std::uint32_t step, Size count) {
            const std::uint32_t share = static_cast<std::uint32_t>(index) * step;
            return static_cast<Size>(0x1p-32 * share * static_cast<double>(count));
        };
        const Size i = spread(0xD1B54A33, a.rows);
        const Size j = spread(0xABC98389, b.cols);
        const Size first = spread(0x8CB92BA7, a.cols - terms + 1);
        const float* left = static_cast<const float*>(a.data) + (index % parts) +
                            (parts * ((i * a.row_stride) + (first * a.col_stride)));
        const float* right = static_cast<const float*>(b.data) + (index / 2 % parts) +
                             (parts * ((first * b.row_stride) + (j * b.col_stride)));
        const Size left_step = parts * a.col_stride;
        const Size right_step = parts * b.row_stride;

        double exact = 0;
        double magnitudes = 0;
        int added = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 32
#endif
        for (int l = 0; l < terms; ++l) {
            const double term = static_cast<double>(left[l * left_step]) * right[l * right_step];
            exact += term;
            magnitudes += fabs(term);
            added += term != 0 ? 1 : 0;
        }
        const auto start = static_cast<float>(0.75 * exact * static_cast<double>(a.cols) / terms);
        float total = start;
#ifdef __CUDA_ARCH__
#pragma unroll 32
#endif
        for (int l = 0; l < terms; ++l) {
            total = fmaf(left[l * left_step], right[l * right_step], total);
        }
        const double last_place = exp2(floor(log2(fabs(static_cast<double>(total)))) - 23);
        const double error = (static_cast<double>(total) - start - exact) / last_place;
        const bool tells = fabs(exact) > magnitudes / 4 && std::isfinite(error);
        ratios[index] = tells ? static_cast<float>(12 * error * error / added) : -1;
    }
};

/// As `gemm`, in short runs if a GPU's sums would drift.
void gemm_without_drift(Device& device, const Gemm& product, const Array& workspace);

}  // namespace anysize::dense::product
