// What a job will use, and what it did use.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "anysize/array.hpp"

namespace anysize {

struct PlannedBuffer {
    std::string name;
    Size bytes = 0;
};

/// A plan, or the record of a run. Device bytes are the largest on any one device, without the
/// caller's own arrays, and `peak_bytes <= planned_bytes <= budget_bytes`.
struct Report {
    std::string device;       ///< "cpu", "cuda:0" or "cuda:0,1".
    std::string device_note;  ///< The card's name, or why "auto" chose the CPU.
    int devices = 1;          ///< Logical devices that get work.
    Size tiles = 0;           ///< An estimate in a plan whose sizes depend on the data.
    Size budget_bytes = 0;
    Size planned_bytes = 0;
    Size host_bytes = 0;                 ///< A bound in a plan, the peak after a run.
    Size disk_bytes = 0;                 ///< Scratch files, likewise.
    std::vector<PlannedBuffer> buffers;  ///< Sums to `planned_bytes`.
    std::vector<PlannedBuffer> stages;   ///< Each stage's bytes, if the engine names its stages.
    std::map<std::string, Size> counts;  ///< The engine's own figures.
    std::optional<Size> peak_bytes;      ///< After a run.
    std::optional<double> seconds;       ///< After a run: the whole call.
};

template <class T>
struct Outcome {
    T value;
    Report report;
};

}  // namespace anysize
