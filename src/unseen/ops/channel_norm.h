#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/activation.h"
#include "unseen/ops/product.h"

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

  /// Whether this thread is training it.
  bool learns() const;
  /// Moves its statistics towards those of a batch, of which this process holds `count` values of each channel.
  void remember(const at::Tensor& batch_mean, const at::Tensor& batch_variance, int64_t count) const;
  /// The one layer that does what `layer` and then this norm do.
  Affine folded_into(const Affine& layer) const;
  std::vector<at::Tensor> tensors_with(const Affine& layer) const {
    return {layer.weight, layer.bias, weight, bias, mean, variance};
  }
};

}  // namespace unseen::ops
