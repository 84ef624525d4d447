#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/activation.h"

/// Norms over [batch, channels, height, width]. Both compute in fp32 and return the operand type.
namespace unseen::ops {

struct GroupNorm {
  at::Tensor weight;
  at::Tensor bias;
  int64_t groups = 1;

  at::Tensor operator()(const at::Tensor& x, Activation activation = Activation::none) const;
};

/// Uses its stored statistics, and never looks at the batch, unless it is being trained.
struct BatchNorm {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor mean;
  at::Tensor variance;
  double epsilon = 1e-5;

  /// activation(norm(x) + residual), where `x` and any residual are of the operand type.
  at::Tensor operator()(const at::Tensor& x, Activation activation, const at::Tensor& residual) const;
};

}  // namespace unseen::ops
