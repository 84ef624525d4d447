#pragma once

#include <functional>
#include <optional>

#include "unseen/ops/channel_norm.h"
#include "unseen/ops/linear.h"
#include "unseen/ops/packed.h"

namespace unseen::ops {

/// A 2D convolution with the batch norm that follows it, which the fast path folds into the weights.
class Conv {
 public:
  /// `kernel.weight` is [out, in / groups, height, width].
  /// If `standardised`, each filter is given mean 0 and variance 1 before it is used (Qiao et al. 2019).
  Conv(Affine kernel, ConvGeometry geometry, std::optional<BatchNorm> norm = {}, bool standardised = false);

  /// activation(norm(conv(x)) + residual) in the operand type. [batch, channels, height, width] in and out, fastest
  /// when stored channels last. The fast path writes the result over `residual`, which the caller must not use again.
  at::Tensor operator()(const at::Tensor& x, Activation activation = Activation::none,
                        const at::Tensor& residual = {}) const;

  int64_t output_size(int64_t input_size) const;

 private:
  using Multiplier = std::function<at::Tensor(const at::Tensor& grid, const Ending&)>;

  at::Tensor filters() const;
  Affine folded() const;
  at::Tensor slide_depthwise(const at::Tensor& x) const;

  Affine kernel_;
  ConvGeometry geometry_;
  std::optional<BatchNorm> norm_;
  bool standardised_;
  Packed<Affine> plain_;
  Packed<Multiplier> packed_;
  Packed<Affine> by_tap_;  ///< Depthwise filters, as [side, side, channels].
};

}  // namespace unseen::ops
