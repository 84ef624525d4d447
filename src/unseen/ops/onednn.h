#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/activation.h"

namespace unseen::ops {

struct ConvGeometry {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t groups = 1;
  int64_t dilation = 1;
};

/// LibTorch's packed, fused oneDNN operators. They are private API, so only this file names them.
namespace onednn {

bool available();
bool allows_bf16();

/// `weight` is [out, in]. The layout is chosen for inputs of about `rows` rows, and works for any number.
at::Tensor pack_linear(const at::Tensor& weight, int64_t rows);
/// `bias` may be undefined.
at::Tensor linear(const at::Tensor& x, const at::Tensor& packed, const at::Tensor& bias, Activation activation);

/// dy' x, for [rows, out] and [rows, in].
at::Tensor linear_weight_gradient(const at::Tensor& dy, const at::Tensor& x);

at::Tensor pack_conv(const at::Tensor& weight, const ConvGeometry& geometry, at::IntArrayRef input_shape);
/// activation(conv(x) + residual), channels last. `residual` may be undefined; otherwise it is overwritten.
at::Tensor conv(const at::Tensor& x, const at::Tensor& packed, const at::Tensor& bias, const ConvGeometry& geometry,
                Activation activation, const at::Tensor& residual);

}  // namespace onednn
}  // namespace unseen::ops
