// Reading and writing by index, as NumPy's `x[:, :, i, j]` does.
//
// `indices` apply to consecutive axes of `x`, from `axis` on. Each holds integers, where negative
// ones count from the end, or is a mask of bools that covers as many axes as it has. They are
// broadcast together, and their shape takes the place of those axes. An index outside its axis
// throws IndexOutOfRange before anything is written.
#pragma once

#include <optional>
#include <vector>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

/// Without an axis, it indexes the elements in C order.
Outcome<Tensor> take(const Tensor& x, const std::vector<Tensor>& indices, std::optional<int> axis,
                     const Output& output = {}, const Options& options = {});

enum class Update : std::uint8_t {
    replace,  ///< Of several values for one element, the last stays.
    add,      ///< All of them are added.
};

/// Writes `values`, broadcast to the shape that `take` would give, into `x`, and returns `x`.
Outcome<Tensor> put(const Tensor& x, const std::vector<Tensor>& indices, int axis,
                    const Tensor& values, Update update = Update::replace,
                    const Output& output = {}, const Options& options = {});

/// For each axis, the int64 indices of the elements that are not zero, in C order.
Outcome<std::vector<Tensor>> nonzero(const Tensor& x, const Output& output = {},
                                     const Options& options = {});

}  // namespace anysize::dense
