#include "runtime/shapes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/mapped_files.hpp"
#include "runtime/sizes.hpp"

namespace anysize {
namespace {

/// The bytes that a tensor touches lie in [low, high).
struct Reach {
    Size low;
    Size high;
};

/// The addresses of two tensors. Two mappings of one file show the same memory, so for those, both
/// are given as in the first mapping.
std::pair<Size, Size> starts_of(const Tensor& x, const Tensor& y) {
    const auto start_of = [](const Tensor& tensor) {
        return static_cast<Size>(reinterpret_cast<std::intptr_t>(tensor.data()));
    };
    Size shift = 0;
    if (!x.mapping.empty() && !y.mapping.empty() && x.mapping.data() != y.mapping.data()) {
        shift = os::shift_between_mappings(x.mapping.data(), y.mapping.data()).value_or(0);
    }
    return {start_of(x), start_of(y) + shift};
}

/// Leaves out axes whose stride in bytes is a multiple of `period`, if that is not 0.
Reach reach_of(const Tensor& tensor, Size start, Size period = 0) {
    Reach reach{start, start + size_of(tensor.type)};
    for (int axis = 0; axis < tensor.rank(); ++axis) {
        const Size stride = tensor.strides[axis] * size_of(tensor.type);
        if (period == 0 || stride % period != 0) {
            (stride < 0 ? reach.low : reach.high) += stride * (tensor.shape[axis] - 1);
        }
    }
    return reach;
}

}  // namespace

Size count_of(const Shape& shape) {
    if (shape.size() > most_axes || std::ranges::any_of(shape, [](Size n) { return n < 0; })) {
        throw InvalidInput(fmt::format("The shape {} has a negative extent, or more than {} axes.",
                                       text_of(shape), most_axes));
    }
    Size count = 1;
    for (const Size extent : shape) {
        count = checked_mul(count, extent);
    }
    return count;
}

std::string text_of(const Shape& shape) {
    return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

void require_rank(const Tensor& tensor, int rank, std::string_view name) {
    if (tensor.rank() != rank) {
        throw InvalidInput(fmt::format("{} has the shape {}. Give an array with {} {}.", name,
                                       text_of(tensor.shape), rank, rank == 1 ? "axis" : "axes"));
    }
}

bool overlap(const Tensor& x, const Tensor& y) {
    if (x.gpu != y.gpu || x.size() == 0 || y.size() == 0 || x.data() == nullptr ||
        y.data() == nullptr) {
        return false;
    }
    const std::pair starts = starts_of(x, y);
    if (const Reach a = reach_of(x, starts.first), b = reach_of(y, starts.second);
        a.high <= b.low || b.high <= a.low) {
        return false;
    }
    // They are apart if, modulo some stride, each lies in an interval that the other misses.
    return std::ranges::none_of(x.strides, [&](Size stride) {
        const Size period = std::abs(stride) * size_of(x.type);
        if (period == 0) {
            return false;
        }
        const Reach a = reach_of(x, starts.first, period);
        const Reach b = reach_of(y, starts.second, period);
        const Size gap = (((b.low - a.low) % period) + period) % period;
        return gap >= a.high - a.low && gap + (b.high - b.low) <= period;
    });
}

bool same_elements(const Tensor& x, const Tensor& y) {
    if (x.gpu != y.gpu || x.type != y.type || x.shape != y.shape || x.strides != y.strides) {
        return false;
    }
    const auto [first, second] = starts_of(x, y);
    return first == second;
}

Boxes::Boxes(const Shape& shape, Size most_elements) : shape_(shape) {
    if (count_of(shape) == 0) {
        count_ = step_ = 0;
        return;
    }
    if (shape.empty()) {
        return;
    }
    for (axis_ = static_cast<int>(shape.size()) - 1;
         axis_ > 0 && inner_ * shape[axis_] <= most_elements; --axis_) {
        inner_ *= shape[axis_];
    }
    pieces_ = ceil_div(shape[axis_], std::max<Size>(most_elements / inner_, 1));
    step_ = ceil_div(shape[axis_], pieces_);
    pieces_ = ceil_div(shape[axis_], step_);
    count_ = pieces_ * count_of({shape.begin(), shape.begin() + axis_});
}

Size Boxes::first(Size box) const {
    return axis_ < 0 ? 0 : ((box / pieces_ * shape_[axis_]) + (box % pieces_ * step_)) * inner_;
}

Tensor Boxes::of(Size box, const Tensor& tensor, int first_axis) const {
    if (axis_ < 0) {
        return tensor;
    }
    const Size begin = box % pieces_ * step_;
    Tensor part = tensor.slice(first_axis + axis_, begin, std::min(shape_[axis_], begin + step_));
    box /= pieces_;
    for (int axis = axis_ - 1; axis >= 0; box /= shape_[axis--]) {
        part = part.slice(first_axis + axis, box % shape_[axis], (box % shape_[axis]) + 1);
    }
    return part;
}

}  // namespace anysize
