#pragma once

#include "unseen/core/files.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// An IDX array of unsigned bytes (the format of MNIST), gzipped or not. A large one is held in a temporary file.
at::Tensor read_idx(const fs::path& path);

}  // namespace unseen
