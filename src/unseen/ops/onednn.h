#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/activation.h"

namespace unseen::ops {

struct ConvGeometry {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t groups = 1;
  int64_t dilation = 1;

  /// Along an axis of that length, for a filter of that side.
  int64_t output_size(int64_t length, int64_t side) const {
    const int64_t room = length + 2 * padding - dilation * (side - 1) - 1;
    TORCH_CHECK(room >= 0, "the input is smaller than a convolution's filters");
    return room / stride + 1;
  }
};

/// LibTorch's packed, fused oneDNN operators. They are private API, so only this file names them.
namespace onednn {

bool available();
bool allows_bf16();

/// Whether this thread gives its bf16 products to oneDNN, which it does on a CPU with AMX: our kernels cannot use that.
bool& takes_bf16();

/// `weight` is [out, in]. The layout is chosen for inputs of about `rows` rows, and works for any number.
at::Tensor pack_linear(const at::Tensor& weight, int64_t rows);
/// `bias` may be undefined.
at::Tensor linear(const at::Tensor& x, const at::Tensor& packed, const at::Tensor& bias, Activation activation);

at::Tensor pack_conv(const at::Tensor& weight, const ConvGeometry& geometry, at::IntArrayRef input_shape);
/// activation(conv(x) + residual), channels last. `residual` may be undefined; otherwise it is overwritten.
at::Tensor conv(const at::Tensor& x, const at::Tensor& packed, const at::Tensor& bias, const ConvGeometry& geometry,
                Activation activation, const at::Tensor& residual);

}  // namespace onednn
}  // namespace unseen::ops
