#pragma once

#include <vector>

#include "unseen/ops/activation.h"
#include "unseen/ops/packed.h"

namespace unseen::ops {

/// y = x weight' + bias, with `weight` [out, in]. The bias may be undefined.
struct Affine {
  at::Tensor weight;
  at::Tensor bias;
};

/// A fully connected layer over the last axis.
class Linear {
 public:
  /// The outputs of `parts` are concatenated (query, key and value in one product), then multiplied by `gain` (layer
  /// scale), if there is one.
  explicit Linear(std::vector<Affine> parts, at::Tensor gain = {});

  /// Returns the operand type.
  at::Tensor operator()(const at::Tensor& x, Activation activation = Activation::none) const;
  /// residual + layer(x), in fp32: rounding a residual stream to bf16 at every block would add up.
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& residual) const;

  /// Multiply-adds per input row.
  int64_t cost() const;

 private:
  Affine merged() const;

  std::vector<Affine> parts_;
  at::Tensor gain_;
  PackedWeights packed_;
};

}  // namespace unseen::ops
