#pragma once

#include "unseen/core/files.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// A NumPy array of numbers, over the bytes of an .npy file. `where` names it in messages.
at::Tensor read_npy(const Mapping& bytes, const std::string& where);

}  // namespace unseen
