#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/onednn.h"

/// The gradients of weights on a CPU. oneDNN's reach between a fifth and three quarters of the peak, so we have a
/// kernel.
namespace unseen::ops {

/// Whether the kernel serves this map, and filters of this shape.
bool suits_kernel(const at::Tensor& x, at::IntArrayRef filters, const ConvGeometry& geometry);

/// dy' x, for [rows, out] and [rows, in], of any shape.
at::Tensor weight_gradient(const at::Tensor& dy, const at::Tensor& x);

/// [out, in, side, side] in fp32, for maps that suit the kernel.
at::Tensor filter_gradient(const at::Tensor& dy, const at::Tensor& x, int64_t side, const ConvGeometry& geometry);

}  // namespace unseen::ops
