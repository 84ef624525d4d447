#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/kernels/activation.h"

namespace unseen::ops {

at::Tensor activate(const at::Tensor& x, Activation activation);

}  // namespace unseen::ops
