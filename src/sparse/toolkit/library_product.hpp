// cuSPARSE's product of a matrix on the GPU with dense operands, set up once and run often.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "sparse/toolkit/compressed.hpp"

namespace anysize::sparse::toolkit {

/// What a set-up depends on, besides the matrix. Both dense operands are contiguous.
struct DenseLayout {
    Size width = 1;
    bool by_columns = false;

    bool operator==(const DenseLayout&) const = default;
};

class LibraryProduct {
public:
    LibraryProduct() = default;
    LibraryProduct(const LibraryProduct&) = delete;
    LibraryProduct& operator=(const LibraryProduct&) = delete;
    LibraryProduct(LibraryProduct&&) = delete;
    LibraryProduct& operator=(LibraryProduct&&) = delete;
    virtual ~LibraryProduct() = default;

    /// y = A x, on a `cudaStream_t`, which it waits for. Threads take turns.
    virtual void run(const void* x, void* y, void* stream) = 0;

    /// The same in order with a device's launches.
    virtual void run(const void* x, void* y, Device& device) = 0;
};

/// cuSPARSE loads 16 bytes at a time.
inline bool is_aligned_for_library(const void* address) {
    return reinterpret_cast<std::uintptr_t>(address) % 16 == 0;
}

/// Our bound on cuSPARSE's workspace, whose own query needs a GPU.
inline BufferSpec library_workspace(const Compressed& a) {
    return {"cuSPARSE's workspace", Type::byte, a.entries() + (8 * a.rows) + (64 * kib)};
}

/// Null if the workspace would pass its bound. A's memory must outlive the result.
std::shared_ptr<LibraryProduct> make_library_product(Device& device, const Compressed& a,
                                                     DenseLayout layout, const void* x, void* y);

/// A held matrix's latest set-ups. Safe to share among threads.
class ProductCache {
public:
    [[nodiscard]] std::shared_ptr<LibraryProduct> find(DenseLayout layout) {
        const std::scoped_lock lock(mutex_);
        const auto found = std::ranges::find(kept_, layout, &Kept::layout);
        return found != kept_.end() ? found->product : nullptr;
    }

    void keep(DenseLayout layout, std::shared_ptr<LibraryProduct> product) {
        constexpr std::size_t most_kept = 4;
        const std::scoped_lock lock(mutex_);
        if (kept_.size() == most_kept) {
            kept_.erase(kept_.begin());
        }
        kept_.push_back({layout, std::move(product)});
    }

private:
    struct Kept {
        DenseLayout layout;
        std::shared_ptr<LibraryProduct> product;
    };

    std::mutex mutex_;
    std::vector<Kept> kept_;
};

/// Our own kernel, which that prefers, or null if it does not suit the matrix or the layout.
std::shared_ptr<LibraryProduct> make_row_product(Device& device, const Compressed& a,
                                                 DenseLayout layout);

}  // namespace anysize::sparse::toolkit
