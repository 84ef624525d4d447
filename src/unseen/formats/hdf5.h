#pragma once

#include "unseen/formats/safetensors.h"

/// Arrays of numbers at the top of an HDF5 file.
namespace unseen {

bool has_hdf5_extension(const fs::path& path);

/// The shape of each array that the file itself holds.
std::map<std::string, Indices> hdf5_shapes(const fs::path& path);

/// One of those, converted to fp32.
at::Tensor read_hdf5(const fs::path& path, const std::string& name);

/// A file of tensors in fp32 or int64, which has the same bytes whenever it is made.
std::string hdf5_bytes(const NamedTensors& tensors);

}  // namespace unseen
