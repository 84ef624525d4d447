#pragma once

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// A contiguous copy, of a contiguous matrix on the CPU. LibTorch would make it on one thread.
at::Tensor transposed(const at::Tensor& matrix);

}  // namespace unseen::ops
