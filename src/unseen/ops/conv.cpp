#include "unseen/ops/conv.h"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>

#include "unseen/ops/backward.h"
#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/gradients.h"
#include "unseen/ops/kernels/windows.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {
namespace {

std::vector<at::Tensor> tensors_of(const Affine& kernel, const std::optional<BatchNorm>& norm) {
  if (!norm) return {kernel.weight, kernel.bias};
  return {kernel.weight, kernel.bias, norm->weight, norm->bias, norm->mean, norm->variance};
}

/// oneDNN is quick at such a convolution and at the gradient of its input, but slow at that of its filters.
at::Tensor depthwise(const at::Tensor& x, const at::Tensor& filters, const at::Tensor& bias) {
  const int64_t side = filters.size(2);
  const auto slide = [side](const at::Tensor& map, const at::Tensor& weights, const at::Tensor& offsets) {
    const c10::NoGradGuard unrecorded;
    return at::conv2d(map, weights.to(map.scalar_type()), offsets, 1, side / 2, 1, map.size(1));
  };
  return with_backward(
      slide(x, filters, bias), {x, filters, bias}, {x, filters}, [=](const at::Tensor& gradient, const Tensors& saved) {
        const at::Tensor input = as_grid(saved[0]).contiguous();
        const at::Tensor given = as_grid(gradient).contiguous();
        const kernels::Window window = {input.size(1), input.size(2), input.size(3), side};
        const int64_t area = window.height * window.width;
        const at::Tensor sums =
            sum_slices(input.size(0), (side * side + 1) * window.channels,
                       [&](int64_t first, int64_t count, float* to) {
                         for (int64_t image = first; image < first + count; ++image) {
                           const int64_t offset = image * area * window.channels;
                           kernels::scale_and_sum(buffer_of(given, offset), {}, 1, area, window.channels, {}, to);
                           kernels::depthwise_filter_gradient(window, buffer_of(input, offset),
                                                              buffer_of(given, offset), to + window.channels);
                         }
                       })
                .view({-1, window.channels});
        return Tensors{slide(as_map(given), saved[1].flip({2, 3}), {}), sums.slice(0, 1).t().reshape(saved[1].sizes()),
                       sums[0]};
      });
}

at::Tensor convolve(const at::Tensor& x, const at::Tensor& filters, const at::Tensor& bias,
                    const ConvGeometry& geometry) {
  const auto& [stride, padding, groups, dilation] = geometry;
  // Filters as large as the input, such as VGG's 100 million weights, cost more to reorder than to multiply.
  if (padding == 0 && dilation == 1 && filters.sizes().slice(1) == x.sizes().slice(1))
    return at::linear(x.flatten(1), filters.flatten(1).to(x.scalar_type()), bias).view({x.size(0), -1, 1, 1});
  const int64_t side = filters.size(2);
  const bool is_depthwise = groups == x.size(1) && filters.sizes() == at::IntArrayRef({groups, 1, side, side});
  if (has_kernels(x) && is_depthwise && side <= 7 && side == 2 * padding + 1 && stride == 1 && dilation == 1)
    return depthwise(x, filters, bias);
  const at::Tensor laid_out =
      filters.to(x.scalar_type(), /*non_blocking=*/false, /*copy=*/false, at::MemoryFormat::ChannelsLast);
  return at::conv2d(x, laid_out, bias, stride, padding, dilation, groups);
}

}  // namespace

Conv::Conv(Affine kernel, ConvGeometry geometry, std::optional<BatchNorm> norm, bool standardised)
    : kernel_(std::move(kernel)),
      geometry_(geometry),
      norm_(std::move(norm)),
      standardised_(standardised),
      packed_(tensors_of(kernel_, norm_)) {}

at::Tensor Conv::filters() const {
  if (!standardised_) return kernel_.weight;
  const at::Tensor flat = kernel_.weight.flatten(1);
  return at::layer_norm(flat, flat.size(1), /*weight=*/{}, /*bias=*/{}, /*eps=*/1e-8).view_as(kernel_.weight);
}

Affine Conv::folded() const {
  if (!norm_) return {filters(), kernel_.bias};
  const at::Tensor gain = norm_->weight * (norm_->variance + norm_->epsilon).rsqrt();
  const at::Tensor shift = kernel_.bias.defined() ? kernel_.bias - norm_->mean : -norm_->mean;
  return {filters() * gain.view({-1, 1, 1, 1}), shift * gain + norm_->bias};
}

at::Tensor Conv::operator()(const at::Tensor& x, Activation activation, const at::Tensor& residual) const {
  multiply_adds += x.size(0) * output_size(x.size(2)) * output_size(x.size(3)) * kernel_.weight.numel();
  const at::ScalarType type = operand_type();
  const auto cast = [&](const at::Tensor& tensor) { return tensor.defined() ? tensor.to(type) : tensor; };
  if (takes_fast_path(x)) {
    const auto [weight, bias] = packed_.get([&] {
      const Affine all = folded();
      return PackedWeights::Value{onednn::pack_conv(cast(all.weight), geometry_, x.sizes()), cast(all.bias)};
    });
    return onednn::conv(cast(x), weight, bias, geometry_, activation, cast(residual));
  }
  const at::Tensor y = convolve(cast(x), filters(), cast(kernel_.bias), geometry_);
  if (norm_) return (*norm_)(y, activation, cast(residual));
  const at::Tensor sum = residual.defined() ? y + cast(residual) : y;
  return activation == Activation::relu ? sum.relu_() : activate(sum, activation);
}

int64_t Conv::output_size(int64_t input_size) const {
  return (input_size + 2 * geometry_.padding - geometry_.dilation * (kernel_.weight.size(2) - 1) - 1) /
             geometry_.stride +
         1;
}

}  // namespace unseen::ops
