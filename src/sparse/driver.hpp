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

    /// These two throw DoesNotFit unless `fits`.
    [[nodiscard]] Report planned() const;
    Outcome<Csr> run();

private:
    [[nodiscard]] const Plan& plan() const;
    [[nodiscard]] BufferList buffers(Size entries) const;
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
