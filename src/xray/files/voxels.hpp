// Phantoms, as penEasy's text or as raw labels.
#pragma once

#include "anysize/xray/scene.hpp"
#include "xray/files/lines.hpp"

namespace anysize::xray {

/// From the counts along x, y and z on the current line.
Shape shape_of(const Lines& lines, const std::array<double, 3>& counts);

/// Reads the line of a voxel's size.
Vector read_voxel_size(Lines& lines);

/// Gives a phantom without elements, whose table has one label for each material.
Phantom read_vox_header(Lines& lines, Size materials);

/// Reads what follows the header, on all cores.
void read_vox_voxels(Lines& lines, Phantom& phantom, const Options& options);

/// Reads a byte for each voxel. `phantom` has its shape, and a table of 256 labels.
void read_raw_labels(const std::filesystem::path& path, Phantom& phantom, const Options& options);

}  // namespace anysize::xray
