// Sparse matrices with dense operands, sums, transposes and reductions, at any size.
//
// Every function takes operands on the host or on a GPU, and plans with `Output::plan_only`.
// Results have the smallest value type that holds the operands', and other dense types count as
// float64 (float16 as float32). A sparse result has sorted, unique columns and one width of index:
// 64 bits if an operand has that, or if it needs them. `Output::out` applies to dense results
// alone.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <optional>

#include "anysize/sparse/csr.hpp"
#include "anysize/tensor.hpp"

namespace anysize::sparse {

namespace toolkit {
class ProductCache;
}

/// A matrix that is kept between calls. It is never checked again, and it remembers how its
/// products with dense operands on its GPU were set up. Copies share all of that.
class HeldMatrix {
public:
    /// Takes a result of the library, such as `hold`'s. Its indices must not change afterwards.
    explicit HeldMatrix(Csr matrix);

    [[nodiscard]] const Csr& csr() const { return csr_; }
    [[nodiscard]] toolkit::ProductCache& products() const { return *products_; }

    /// y = A x for row-major operands, with no job around it: it queues the product on `stream`,
    /// a `cudaStream_t`, and waits. Returns false, having done nothing, unless `multiply` has set
    /// up a product of that width, and x and y are separate arrays of A's type on A's GPU.
    [[nodiscard]] bool multiply_again(const View& x, const Array& y, void* stream = nullptr) const;

private:
    Csr csr_;
    std::shared_ptr<toolkit::ProductCache> products_;
};

/// A sparse operand, or its transpose, for the length of one call.
struct MatrixRef {
    MatrixRef(const CsrView& matrix, bool transposed = false)
        : view(matrix), transposed(transposed) {}
    MatrixRef(const HeldMatrix& matrix, bool transposed = false)
        : view(matrix.csr().view()), transposed(transposed), held(&matrix) {}

    [[nodiscard]] Size rows() const { return transposed ? view.cols : view.rows; }
    [[nodiscard]] Size cols() const { return transposed ? view.rows : view.cols; }

    CsrView view;
    bool transposed;
    const HeldMatrix* held = nullptr;
};

/// A checked copy, with 32-bit indices if they suffice.
Outcome<Csr> hold(const MatrixRef& a, const Output& output = {.place = anysize::Place::anywhere},
                  const Options& options = {});

/// A times a vector or a dense matrix. `out` may not overlap x.
Outcome<Tensor> multiply(const MatrixRef& a, const Tensor& x, const Output& output = {},
                         const Options& options = {});

/// A vector or a dense matrix times A.
Outcome<Tensor> multiply(const Tensor& x, const MatrixRef& a, const Output& output = {},
                         const Options& options = {});

/// The entries of x y at the places that `pattern` stores. Its values are not used.
Outcome<Csr> sampled(const MatrixRef& pattern, const Tensor& x, const Tensor& y,
                     const Output& output = {}, const Options& options = {});

/// It does not conjugate.
Outcome<Csr> transpose(const MatrixRef& a, const Output& output = {}, const Options& options = {});

/// A factor with an imaginary part makes the result complex.
struct Factors {
    std::complex<double> alpha = 1;
    std::complex<double> beta = 1;
};

/// alpha A + beta B, on the union of their patterns. Entries that cancel stay as stored zeros.
Outcome<Csr> add(const MatrixRef& a, const MatrixRef& b, const Factors& factors = {},
                 const Output& output = {}, const Options& options = {});

/// alpha A, on A's pattern.
Outcome<Csr> scale(const MatrixRef& a, std::complex<double> alpha, const Output& output = {},
                   const Options& options = {});

/// The products at the places that both store, and NaN where one alone stores NaN or infinity.
Outcome<Csr> multiply_elementwise(const MatrixRef& a, const MatrixRef& b, const Output& output = {},
                                  const Options& options = {});

enum class Reduction : std::uint8_t { sum, max, min };

/// One number for each column (axis 0), for each row (axis 1), or for the whole matrix. Places that
/// are not stored count as zeros, NaN wins, and complex numbers are ordered by real part first.
Outcome<Tensor> reduce(const MatrixRef& a, Reduction reduction, std::optional<int> axis = {},
                       const Output& output = {}, const Options& options = {});

/// A matrix from three vectors of one length, in any order. Repeated entries add.
Outcome<Csr> from_coo(Size rows, Size cols, const Tensor& row_indices, const Tensor& column_indices,
                      const Tensor& values, const Output& output = {}, const Options& options = {});

}  // namespace anysize::sparse
