// Lets long jobs go on after their process has been stopped. Set it as `Options::checkpoint`.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "anysize/array.hpp"

namespace anysize {

class CheckpointStore;

/// A folder in which the calls that are given it save their progress. It is made at the first save.
/// Calls must follow one another, and a program that resumes must repeat them in the same order.
/// A call whose inputs or settings are not those of its saved progress throws InvalidInput.
class Checkpoint {
public:
    /// What the folder holds is verified now, and damage throws InvalidInput. If `resume` is false,
    /// it is discarded. Without `seconds`, saves are a minute apart, or as much further as keeps
    /// their cost under 3% of the time.
    explicit Checkpoint(const std::filesystem::path& folder, bool resume = true,
                        std::optional<double> seconds = {});

    /// Asks the running call to save at its next chance, and then to throw Cancelled. A signal
    /// handler may call it.
    void stop();

    /// Removes the folder's files, once the results are safe.
    void discard();

    [[nodiscard]] bool holds_progress() const;
    [[nodiscard]] bool resumed() const;  ///< Whether a call went on from earlier progress.
    [[nodiscard]] Size saves() const;
    /// Saves that were left out since the disk was full, or another job had the folder.
    [[nodiscard]] Size skipped() const;
    [[nodiscard]] double saving_seconds() const;

    [[nodiscard]] const std::shared_ptr<CheckpointStore>& store() const { return store_; }

private:
    std::shared_ptr<CheckpointStore> store_;
};

}  // namespace anysize
