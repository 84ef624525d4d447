#pragma once

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// Layer norm over the last axis, computed in fp32.
struct LayerNorm {
  at::Tensor weight;
  at::Tensor bias;
  double epsilon = 1e-5;

  /// Returns the operand type, ready for the product that follows.
  at::Tensor operator()(const at::Tensor& x) const;
};

}  // namespace unseen::ops
