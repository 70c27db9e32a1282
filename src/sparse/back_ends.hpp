// What each back end of the sparse engine provides. Sizing needs no GPU, so it is not in cuda/.
#pragma once

#include <optional>
#include <string_view>

#include "runtime/cpu_device.hpp"
#include "sparse/survey.hpp"
#include "sparse/tile.hpp"

namespace anysize::sparse {

namespace cpu {

inline constexpr std::string_view accumulators_name = "row accumulators";

/// Bytes of one thread's accumulator.
Size accumulator_bytes(const Workspace& workspace);

std::unique_ptr<Multiplier> make_multiplier(CpuDevice& device, const Workspace& workspace,
                                            const Buffers& buffers);

}  // namespace cpu

namespace gpu {

inline constexpr std::string_view queue_name = "row queue";
inline constexpr std::string_view classes_name = "row classes";
inline constexpr std::string_view extents_name = "row extents";
inline constexpr std::string_view order_name = "row order";
inline constexpr std::string_view scan_name = "scan sums";
inline constexpr Size queue_bytes = 256;
inline constexpr Size ints_per_extent = 3;

std::unique_ptr<Multiplier> make_multiplier(Device& device, const Workspace& workspace,
                                            const Buffers& buffers);

/// An operand on the GPU as the kernels need it, with whatever had to be copied for that.
struct Prepared {
    CsrView matrix;
    Buffers owned;
    BufferList held;  ///< Describes `owned`.
    BufferList peak;  ///< The most that was held on the way.
};

/// Checks, transposes, sorts, narrows and converts, as needed. Gives nothing if that would pass
/// the budget, or if the indices are wrong or repeated: the host then deals with the operand.
std::optional<Prepared> prepare(Device& device, const CsrView& matrix, bool transpose,
                                Type value_type);

/// A survey without its `work`, of prepared operands. It takes one buffer of `queue_bytes`.
Survey survey(Device& device, const CsrView& a, const CsrView& b);

/// Queues a copy within the GPU that changes the width of indices.
void convert_indices(Device& device, const View& from, const Array& to);

}  // namespace gpu

}  // namespace anysize::sparse
