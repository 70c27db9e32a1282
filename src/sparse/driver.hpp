// Plans and runs a product whose result goes to the host, on either back end.
//
// It makes two passes over the panels of A. The first counts the rows of C, so that C is refused
// or given its exact room before any value is computed. The second fills them.
#pragma once

#include <optional>

#include "sparse/destination.hpp"
#include "sparse/operands.hpp"
#include "sparse/planner.hpp"

namespace anysize::sparse {

class Driver {
public:
    /// Surveys the operands and plans. All arguments must outlive the driver.
    Driver(Job& job, const Request& request, const Operands& operands, Destination& destination);

    [[nodiscard]] const Problem& problem() const { return problem_; }
    [[nodiscard]] bool fits() const { return plan_.has_value(); }

    // These throw DoesNotFit unless `fits`.
    [[nodiscard]] const Plan& plan() const;
    [[nodiscard]] BufferList buffers(Size entries) const;  ///< For a C of that many.
    [[nodiscard]] Size array_bytes() const;                ///< On the host, at most.
    [[nodiscard]] Report planned() const;
    /// If it only counts, it stops after the first pass, and the destination gets nothing.
    Outcome<Csr> run(bool only_counts = false);

private:
    [[nodiscard]] std::vector<Rows> panels() const;

    Job* job_;
    const Request* request_;
    const Operands* operands_;
    Destination* destination_;
    Survey survey_;
    Problem problem_;
    std::optional<Plan> plan_;
};

}  // namespace anysize::sparse
