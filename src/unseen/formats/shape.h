#pragma once

#include <array>
#include <string_view>

#include "unseen/core/tensor.h"

namespace unseen {

/// What a file of a mesh or of a point cloud holds.
struct Shape {
  std::vector<std::array<double, 3>> vertices;  ///< All are finite, and there is at least one.
  std::vector<std::array<uint32_t, 3>> triangles;
};

/// Whether the name ends as that of an OFF, PLY, OBJ, XYZ or npy file does, in any letter case.
bool has_shape_extension(std::string_view name);

/// The format is the one that the extension of `path` names, since most of them have no signature.
Shape read_shape(const fs::path& path, const std::string& bytes);

}  // namespace unseen
