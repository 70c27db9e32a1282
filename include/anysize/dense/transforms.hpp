// Fourier transforms, convolution and the Kronecker product, as in NumPy and SciPy. `out` must not
// overlap an operand.
#pragma once

#include <cstdint>
#include <vector>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

/// Which direction is divided by the length. `ortho` divides each by its root.
enum class FftNorm : std::uint8_t { backward, ortho, forward };

struct FftOptions {
    std::vector<int> axes{-1};  ///< Negative ones count from the end.
    /// Of the signal along each of `axes`, which is cut or padded with zeros. If there are none,
    /// they are the operand's own, or for a real inverse's last axis 2 · (bins - 1).
    Shape lengths{};
    bool inverse = false;
    bool real = false;  ///< The signal is real, and the last of `axes` has half a spectrum.
    FftNorm norm = FftNorm::backward;
};

/// Any lengths. It splits to fit, as long as one line along each axis fits a device.
Outcome<Tensor> fft(const Tensor& x, const FftOptions& how = {}, const Output& output = {},
                    const Options& options = {});

enum class ConvolveMode : std::uint8_t { full, same, valid };

/// Of two tensors with the same 1 to 3 axes. Integers are summed directly, and exactly, as int64.
/// So are floats if one operand is small; otherwise they go through Fourier transforms.
Outcome<Tensor> convolve(const Tensor& a, const Tensor& b, ConvolveMode mode = ConvolveMode::full,
                         const Output& output = {}, const Options& options = {});

/// Of tensors with at most 4 axes. Two integer operands give int64. It splits to fit.
Outcome<Tensor> kron(const Tensor& a, const Tensor& b, const Output& output = {},
                     const Options& options = {});

}  // namespace anysize::dense
