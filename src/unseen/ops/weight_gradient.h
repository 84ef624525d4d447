#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/onednn.h"

/// The gradients of weights on a CPU. oneDNN's reach between a fifth and three quarters of the peak, so we have a
/// kernel.
namespace unseen::ops {

/// Whether the kernel serves this input, and weights of this shape: [out, in] or [out, in, side, side].
bool suits_kernel(const at::Tensor& x, at::IntArrayRef weights);

/// dy' x, for [rows, out] and [rows, in], whether or not they suit the kernel.
at::Tensor weight_gradient(const at::Tensor& dy, const at::Tensor& x);

/// [out, in, side, side] in fp32, for maps that suit the kernel.
at::Tensor filter_gradient(const at::Tensor& dy, const at::Tensor& x, int64_t side, const ConvGeometry& geometry);

}  // namespace unseen::ops
