#pragma once

#include <vector>

#include "unseen/ops/packed.h"
#include "unseen/ops/precision.h"
#include "unseen/ops/product.h"

namespace unseen::ops {

/// A fully connected layer over the last axis.
class Linear {
 public:
  /// The outputs of `parts` are concatenated (query, key and value in one product), then multiplied by `gain` (layer
  /// scale), if there is one. A weight with more than two axes, as a convolution has, is flattened.
  explicit Linear(std::vector<Affine> parts, at::Tensor gain = {});

  /// The same layer as the end of a residual branch that training drops at this rate.
  Linear dropped_at(double rate) const;

  /// Returns the operand type.
  at::Tensor operator()(const at::Tensor& x, Activation activation = Activation::none) const;
  /// residual + layer(x), in fp32: rounding a residual stream to bf16 at every block would add up.
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& residual) const;

  /// Multiply-adds per input row.
  int64_t cost() const;

 private:
  Affine merged() const;
  void count_cost(const at::Tensor& x) const;
  /// By the packed kernel, unseen by autograd.
  at::Tensor product(const at::Tensor& x, const Ending& ending) const;
  /// Gives autograd the derivative of `output`: the product, times `slopes` and `survivors`, plus `residual`. Each of
  /// those three may be undefined.
  at::Tensor recorded(const at::Tensor& output, const at::Tensor& input, const at::Tensor& slopes,
                      const at::Tensor& survivors, const at::Tensor& residual) const;

  std::vector<Affine> parts_;
  at::Tensor gain_;
  double drop_rate_ = 0;
  Packed<Affine> plain_;
  Packed<Product> packed_;
  Packed<Product> transposed_;
};

}  // namespace unseen::ops
