#pragma once

#include "unseen/ops/backward.h"
#include "unseen/ops/kernels/winograd.h"
#include "unseen/ops/product.h"

namespace unseen::ops {

/// A 3 x 3 convolution in a quarter of the multiplications (Lavin and Gray 2016, arXiv:1509.09308). It magnifies
/// rounding errors severalfold, so it serves only fp32.
class Winograd {
 public:
  /// Whether it applies and pays, for such filters on [batch, channels, height, width].
  static bool suits(at::IntArrayRef filters, const ConvGeometry& geometry, at::IntArrayRef input);

  explicit Winograd(const Affine& kernel);

  /// As a `Product` of filters.
  at::Tensor operator()(const at::Tensor& x, const Ending& ending) const;

  /// From the gradient of the output and from the input, both [batch, height, width, channels], the gradients of the
  /// input and of the filters.
  static Tensors gradients(const at::Tensor& filters, const at::Tensor& dy, const at::Tensor& x);

 private:
  kernels::Panels panels_of(int64_t plane) const;
  void multiply(const kernels::Squares& in, const kernels::Squares& out) const;

  at::Tensor bias_;
  at::Tensor panels_;  ///< [planes, padded outputs, inputs]
  at::Tensor no_terms_;
};

}  // namespace unseen::ops
