#pragma once

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// Each vector along the last axis at length 1; one of zeros stays.
at::Tensor unit_rows(const at::Tensor& x);

/// Layer norm over the last axis, computed in fp32.
struct LayerNorm {
  at::Tensor weight;
  at::Tensor bias;
  double epsilon = 1e-5;

  /// Returns the operand type, ready for the product that follows.
  at::Tensor operator()(const at::Tensor& x) const;
};

/// Global response normalisation over [batch, height, width, channels] (Woo et al. 2023). Keeps the type of its input.
struct ResponseNorm {
  at::Tensor weight;
  at::Tensor bias;

  /// The fast path writes the result over `x`.
  at::Tensor operator()(const at::Tensor& x) const;
};

}  // namespace unseen::ops
