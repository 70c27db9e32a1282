// Sparse matrices to and from files, streamed. Arrays beyond `Options::host_memory` are mapped
// scratch files.
#pragma once

#include <filesystem>
#include <memory>

#include "anysize/options.hpp"
#include "anysize/sparse/csr.hpp"

namespace anysize::sparse {

/// Reads Matrix Market, plain or gzipped, with any field and symmetry. Values are float64 or
/// complex128, and repeated entries add. Throws InvalidInput with the file, line and cause.
Csr read_matrix_market(const std::filesystem::path& path, const Options& options = {});

/// Likewise reads Rutherford-Boeing or Harwell-Boeing, assembled or as square elements.
Csr read_rutherford_boeing(const std::filesystem::path& path, const Options& options = {});

/// Likewise reads a graph's edges, as the square matrix whose entry (source, target) is the weight,
/// or 1. Node k is row k. The comments of SNAP and KONECT are obeyed.
Csr read_edge_list(const std::filesystem::path& path, const Options& options = {});

/// Builds a matrix from coordinates in host memory, in any order. Repeated entries add. Throws
/// InvalidInput for an index out of range. If `values.data` is null, so is the result's.
Csr from_coordinates(Size rows, Size cols, const View& row_indices, const View& column_indices,
                     const View& values, const Options& options = {});

/// A writer of `.mtx`, `.mtx.gz` or SciPy's `.npz`, by the name's ending. The file appears whole
/// at `finish`; until then an earlier one is untouched. A bad name or folder throws at once.
std::unique_ptr<CsrWriter> open_writer(const std::filesystem::path& path);

/// Sends a matrix in host memory through a writer, from `begin` to `finish`.
void write(const CsrView& matrix, CsrWriter& writer, const Options& options = {});

}  // namespace anysize::sparse
