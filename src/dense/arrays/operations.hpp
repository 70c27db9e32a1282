// The array operations as steps of a session, for other operations to build on. Each writes to a
// tensor that the caller provides, and converts to that tensor's type.
#pragma once

#include <optional>

#include "anysize/dense/elementwise.hpp"
#include "anysize/dense/indexing.hpp"
#include "anysize/dense/reduce.hpp"
#include "anysize/dense/sort.hpp"
#include "dense/arrays/tiles.hpp"

namespace anysize::dense::arrays {

/// The operands are broadcast to `result`, and may overlap it.
void map(Session& session, Function function, const std::vector<Tensor>& operands,
         const Tensor& result);

/// `result` has the axes of `x`, with one element along those in `axes`, and does not overlap it.
void reduce(Session& session, Reduction reduction, const Tensor& x, const std::vector<int>& axes,
            const Tensor& result, double ddof = 0);

/// Reduces all of `x` into one element of `type` in host memory, which a plan leaves zero.
Tensor reduced_on_host(Session& session, Reduction reduction, const Tensor& x, Type type);

/// `result` has the shape of `x`, and is the same elements or none of them. The sums run in C order
/// over the axes [first, last).
void cumsum(Session& session, const Tensor& x, int first, int last, const Tensor& result);

struct Sorted {
    std::optional<Tensor> values;
    std::optional<Tensor> origins;  ///< Their indices before the sort.
};

/// Sorts along the last axis. Each target is the same elements as `x`, or none of them.
void sort_rows(Session& session, const Tensor& x, const Sorted& target);

/// The lists are the call's results, or else temporaries.
std::vector<Tensor> nonzero(Session& session, const Tensor& x, bool as_results);

/// The length that a plan supposes for a list of at most `most`: that of the smallest tile.
constexpr Size planned_count(Size most) { return std::min(most, least_tile_elements); }

enum class Move : std::uint8_t { read, replace, add };

/// Moves `elements`, which do not overlap `x`, from or to the places that integer indices name
/// along the axes from `axis` on. The indices must lie within their axes.
void move_by_index(Session& session, Move move, const Tensor& x,
                   const std::vector<Tensor>& integers, int axis, const Tensor& elements);

/// One number in host memory, which the tensor owns.
template <class T>
Tensor constant(T value) {
    return Tensor::of({std::make_shared<T>(value), 1, type_of<T>()}, {});
}

/// `x`, or a copy if writing `written` could change it. With `in_step`, each element is read
/// before the one in its place is written.
Tensor kept_safe(Session& session, const Tensor& x, const Tensor& written, bool in_step = false);

/// The elements in C order along one axis: a view, or else a copy.
Tensor flattened(Session& session, const Tensor& x);

/// The call's `out` if it has this shape and can hold this kind of number, or else a new tensor.
Tensor result_of_kind(Session& session, const Output& output, Type type, const Shape& shape);

/// Throws InvalidInput unless `to` is of the kind of `from` or a wider one.
void require_kind(Type from, Type to, std::string_view name);

/// The shape that all broadcast to. Throws InvalidInput if there is none.
Shape common_shape(const std::vector<Tensor>& tensors);

/// Counts a negative axis from the last. Throws IndexOutOfRange if there is no such axis.
int checked_axis(int axis, const Tensor& tensor);

/// Throws InvalidInput, saying that `what` is not defined for them, if the numbers are complex.
void require_real(const Tensor& tensor, std::string_view what);

}  // namespace anysize::dense::arrays
