#pragma once

#include "unseen/ops/activation.h"
#include "unseen/ops/kernels/product.h"
#include "unseen/ops/onednn.h"

namespace unseen::ops {

using kernels::Operand;

/// y = x weight' + bias, with `weight` [out, in]. The bias may be undefined.
struct Affine {
  at::Tensor weight;
  at::Tensor bias;

  Affine to(at::ScalarType type) const { return {weight.to(type), bias.defined() ? bias.to(type) : bias}; }
};

/// What becomes of a product: activation(product + residual).
struct Ending {
  at::ScalarType type = at::kFloat;
  Activation activation = Activation::none;
  at::Tensor residual;      ///< Undefined; or contiguous, and of the result's shape and type.
  bool overwrites = false;  ///< Whether the result takes the residual's place.
};

/// y = x panels, in fp32, on plain memory and on this thread.
void multiply_rows(const float* x, int64_t rows, const kernels::Panels& panels, float* y);

/// The weights of a linear layer or a convolution, packed for the CPU. Autograd does not see it.
class Product {
 public:
  Product() = default;
  /// The weight is [out, in], or [out, in / groups, height, width] for maps of about the shape `input`. Groups need
  /// oneDNN, and cannot be quantised.
  Product(const Affine& affine, Operand operand, ConvGeometry geometry = {}, at::IntArrayRef input = {});

  /// For a matrix of weights, [..., in] to [..., out]. For filters, [batch, height, width, channels] in and out.
  at::Tensor operator()(const at::Tensor& x, const Ending& ending) const;

  /// For an fp32 matrix of weights.
  void multiply_rows(const float* x, int64_t rows, float* y) const { ops::multiply_rows(x, rows, panels(), y); }

  int64_t inputs() const { return shape_[1]; }

 private:
  void pack(const at::Tensor& columns);
  kernels::Panels panels() const;
  at::Tensor multiply(const at::Tensor& grid, const Ending& ending) const;
  at::Tensor by_onednn(const at::Tensor& x, const Ending& ending) const;

  Operand operand_ = Operand::fp32;
  ConvGeometry geometry_;
  Indices shape_;
  at::Tensor panels_;
  at::Tensor terms_;
};

}  // namespace unseen::ops
