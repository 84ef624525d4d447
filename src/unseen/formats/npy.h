#pragma once

#include "unseen/core/files.h"
#include "unseen/core/tensor.h"
#include "unseen/core/text.h"

namespace unseen {

/// A NumPy array of numbers, over the bytes of an .npy file. `where` names it in messages.
at::Tensor read_npy(const Mapping& bytes, const std::string& where);

/// A one-dimensional array of text; nothing if the array is of another kind.
std::optional<Strings> read_npy_text(const Mapping& bytes, const std::string& where);

}  // namespace unseen
