// Products whose result stays on a GPU, where it counts towards the budget.
#pragma once

#include <optional>

#include "sparse/driver.hpp"

namespace anysize::sparse {

// For operands on the job's only GPU, as one tile.

Workspace workspace_for(const Operands& operands);

/// What the operands hold, and the multiplier's buffers.
BufferList counting_buffers(const Job& job, const Operands& operands);

/// Whether those fit, and no row is too long for a watchdog.
bool counts_in_one_tile(Job& job, const Operands& operands);

/// Adds C's buffers to `list`, and gives nothing if that then passes the budget.
std::optional<Csr> count_and_fill(Job& job, const Request& request, const Operands& operands,
                                  Multiplier& multiplier, BufferList& list);

/// The fast path: operands on the GPU, one tile, and no survey. Gives nothing if the workspace
/// does not fit beside C; then C is made on the host and uploaded.
std::optional<Outcome<Csr>> multiply_resident(Job& job, const Request& request,
                                              const Operands& operands);

/// Its plan, with room for as much of C's upper bound as the budget holds.
std::optional<Report> plan_resident(Job& job, const Request& request, const Operands& operands,
                                    const Problem& problem);

/// The buffers of a C that is kept on a GPU.
BufferList result_buffers(const CsrHeader& header);

/// Throws DoesNotFit if such a C alone is beyond the budget. `sufficient_bytes` is a budget that
/// is known to work, if that takes more than C.
void require_result_room(Job& job, const Request& request, const CsrHeader& header,
                         Size sufficient_bytes);

/// Moves a result from the host to the GPU.
void upload_result(Job& job, const Request& request, Outcome<Csr>& outcome);

}  // namespace anysize::sparse
