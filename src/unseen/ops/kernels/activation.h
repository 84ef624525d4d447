#pragma once

#include <cstdint>

namespace unseen::ops {

enum class Activation : uint8_t { none, relu, gelu, gelu_tanh, quick_gelu, silu };

}  // namespace unseen::ops
