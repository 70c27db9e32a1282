// The limits of a device, as plain data that planners read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "anysize/array.hpp"

namespace anysize {

struct DeviceProfile {
    std::string name;
    Size memory_bytes = 0;
    int compute_capability = 0;  ///< 86 means 8.6; 0 is the CPU.
    int multiprocessors = 0;
    Size shared_bytes_per_block = 0;
    int registers_per_block = 0;
    int threads_per_block = 0;
    Size grid_x = 0;
    Size grid_yz = 0;
    Size texture_3d = 0;    ///< Texels along each axis.
    bool watchdog = false;  ///< Whether the system kills long launches.
};

/// The cards known by name.
const std::vector<DeviceProfile>& named_profiles();

/// Looks up a list such as "p5000,p5000". Throws InvalidInput, listing the known names.
std::vector<DeviceProfile> parse_profiles(std::string_view names);

}  // namespace anysize
