// The writers behind `open_writer`, one per format.
#pragma once

#include <filesystem>
#include <memory>

#include "anysize/sparse/csr.hpp"

namespace anysize::sparse {

std::unique_ptr<CsrWriter> open_market_writer(const std::filesystem::path& path, bool gzip);
std::unique_ptr<CsrWriter> open_npz_writer(const std::filesystem::path& path);

inline void poll(const CsrPanel& panel) {
    if (panel.poll) {
        panel.poll();
    }
}

/// Throws InvalidInput unless the panel follows the `rows` and `entries` that are written.
void check_next(const CsrPanel& panel, const CsrHeader& header, Size rows, Size entries);

/// Throws InvalidInput unless the `rows` and `entries` that are written are all of them.
void check_complete(const CsrHeader& header, Size rows, Size entries);

}  // namespace anysize::sparse
