// Counts a tile's elements into bins. There are several copies of the bins: on the CPU each belongs
// to one thread, and on a GPU they spread the atomic sums.
#pragma once

#include "dense/arrays/launch.hpp"

namespace anysize::dense::arrays {

struct Bins {
    const double* edges;
    Size count;
    bool closed;      ///< Whether the last holds its right edge.
    double* tallies;  ///< As [copy][bin].
    Size copies;

    /// -1 if there is none. It tries where equal bins would put the value, then searches.
    [[nodiscard]] ANYSIZE_HOST_DEVICE Size find(double value) const {
        if (!(value >= edges[0] && value < edges[count])) {
            return closed && value == edges[count] ? count - 1 : -1;
        }
        const double fraction = (value - edges[0]) / (edges[count] - edges[0]);
        Size low = 0;
        Size high = count;
        Size middle = fraction < 1 ? static_cast<Size>(fraction * static_cast<double>(count)) : 0;
        if (middle < count && value >= edges[middle] && value < edges[middle + 1]) {
            return middle;
        }
        while (high - low > 1) {
            middle = (low + high) / 2;
            (value >= edges[middle] ? low : high) = middle;
        }
        return low;
    }
};

/// The elements are float32 or float64, and the weights float64 or a constant.
void tally_on_gpu(Device& device, const Bins& bins, const Tensor& elements, const Tensor& weights);

}  // namespace anysize::dense::arrays
