// C = op(A) · op(B) for sparse matrices of any size.
//
// C has sorted, unique columns, and entries that cancel stay as stored zeros. Its value type is
// the smallest that holds both operands' types.
#pragma once

#include <cstdint>

#include "anysize/options.hpp"
#include "anysize/report.hpp"
#include "anysize/sparse/csr.hpp"

namespace anysize::sparse {

/// Where C ends up. On the host it spills to mapped scratch files beyond `Options::host_memory`.
/// On a GPU it counts towards that device's budget.
enum class Place : std::uint8_t { with_operands, host, gpu };

enum class Indices : std::uint8_t {
    /// Offsets and columns are each 64-bit if an operand's are, or if C needs it.
    automatic,
    /// As above, but both take the wider of the two types, as SciPy and PyTorch require.
    same_width,
    /// 32-bit, or InvalidInput if C is too large for that.
    only_32_bit,
};

struct MultiplyOptions {
    bool transpose_a = false;
    bool transpose_b = false;
    Place result = Place::with_operands;  ///< On a GPU if either operand is.
    Indices indices = Indices::automatic;
};

/// The report's `counts` are `rows`, `cols`, `a_entries`, `b_entries` and `entries` (of C), and,
/// for operands on the host, `products`.
Outcome<Csr> multiply(const CsrView& a, const CsrView& b, const MultiplyOptions& how = {},
                      const Options& options = {});

/// Streams C to `writer`, so that it is never held whole. `how.result` does not apply.
Report multiply(const CsrView& a, const CsrView& b, CsrWriter& writer,
                const MultiplyOptions& how = {}, const Options& options = {});

/// Plans the product without running it. The `counts` have `products`, and `entries_at_least` and
/// `entries_at_most` in place of `entries`. Values are never read, so their `data` may be null.
/// `streamed` plans for a writer.
Report plan_multiply(const CsrView& a, const CsrView& b, const MultiplyOptions& how = {},
                     const Options& options = {}, bool streamed = false);

/// Plans for `writer`, which may refuse the lower bound on C's size. Nothing is written.
Report plan_multiply(const CsrView& a, const CsrView& b, CsrWriter& writer,
                     const MultiplyOptions& how = {}, const Options& options = {});

}  // namespace anysize::sparse
