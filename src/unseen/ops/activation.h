#pragma once

#include <cstdint>

#include "unseen/core/tensor.h"

namespace unseen::ops {

enum class Activation : uint8_t { none, relu, gelu, gelu_tanh, quick_gelu, silu };

at::Tensor activate(const at::Tensor& x, Activation activation);

}  // namespace unseen::ops
