#include "unseen/ops/conv.h"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>

#include "unseen/ops/backward.h"
#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/gradients.h"
#include "unseen/ops/kernels/windows.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/slices.h"
#include "unseen/ops/weight_gradient.h"
#include "unseen/ops/winograd.h"

namespace unseen::ops {
namespace {

Tensors tensors_of(const Affine& kernel, const std::optional<BatchNorm>& norm) {
  return norm ? norm->tensors_with(kernel) : Tensors{kernel.weight, kernel.bias};
}

/// For each channel, the gradient of its bias and then those of its filter: [1 + side * side, channels].
at::Tensor depthwise_gradients(const at::Tensor& input, const at::Tensor& given, int64_t side) {
  const kernels::Window window = {input.size(1), input.size(2), input.size(3), side};
  const int64_t area = window.height * window.width;
  const auto add_images = [&](int64_t first, int64_t count, float* to) {
    for (int64_t image = first; image < first + count; ++image) {
      const int64_t offset = image * area * window.channels;
      kernels::scale_and_sum(buffer_of(given, offset), {}, 1, area, window.channels, {}, to);
      kernels::depthwise_filter_gradient(window, buffer_of(input, offset), buffer_of(given, offset),
                                         to + window.channels);
    }
  };
  return sum_slices(input.size(0), (side * side + 1) * window.channels, add_images).view({-1, window.channels});
}

/// oneDNN is quick at such a convolution and at the gradient of its input, but slow at that of its filters.
at::Tensor depthwise(const at::Tensor& x, const at::Tensor& filters, const at::Tensor& bias) {
  const int64_t side = filters.size(2);
  const auto slide = [side](const at::Tensor& map, const at::Tensor& weights, const at::Tensor& offsets) {
    const c10::NoGradGuard unrecorded;
    return at::conv2d(map, weights.to(map.scalar_type()), offsets, 1, side / 2, 1, map.size(1));
  };
  const auto backward = [=, learns = needs_gradient(filters) || needs_gradient(bias)](const at::Tensor& gradient,
                                                                                      const Tensors& saved) {
    const at::Tensor given = as_grid(gradient).contiguous();
    const at::Tensor dx = needs_gradient(saved[0]) ? slide(as_map(given), saved[1].flip({2, 3}), {}) : at::Tensor();
    if (!learns) return Tensors{dx, {}, {}};
    const at::Tensor sums = depthwise_gradients(as_grid(saved[0]).contiguous(), given, side);
    return Tensors{dx, sums.slice(0, 1).t().reshape(saved[1].sizes()), sums[0]};
  };
  return with_backward(slide(x, filters, bias), {x, filters, bias}, {x, filters}, backward);
}

at::Tensor by_winograd(const at::Tensor& x, const at::Tensor& filters, const at::Tensor& bias) {
  const auto backward = [learns_bias = needs_gradient(bias)](const at::Tensor& gradient, const Tensors& saved) {
    const at::Tensor given = as_grid(gradient).contiguous();
    const Tensors both = Winograd::gradients(saved[1], given, as_grid(saved[0]).contiguous());
    return Tensors{as_map(both[0]), both[1], learns_bias ? given.sum({0, 1, 2}) : at::Tensor()};
  };
  const Winograd winograd({filters.detach(), bias.defined() ? bias.detach() : bias});
  return with_backward(as_map(winograd(as_grid(x.detach()), {})), {x, filters, bias}, {x, filters}, backward);
}

at::Tensor ordinary(const at::Tensor& x, const at::Tensor& filters, const at::Tensor& bias,
                    const ConvGeometry& geometry) {
  const auto lay_out = [&](const at::Tensor& weights) {
    return weights.to(x.scalar_type(), /*non_blocking=*/false, /*copy=*/false, at::MemoryFormat::ChannelsLast);
  };
  const auto slide = [&](const at::Tensor& map, const at::Tensor& weights, const at::Tensor& offsets) {
    return at::conv2d(map, weights, offsets, geometry.stride, geometry.padding, geometry.dilation, geometry.groups);
  };
  if (!has_kernels(x) || !needs_gradient(filters) || geometry.groups > 1 || !suits_kernel(x, filters.sizes(), geometry))
    return slide(x, lay_out(filters), bias);
  const at::Tensor laid_out = lay_out(filters.detach());
  const auto backward = [geometry, has_bias = bias.defined()](const at::Tensor& gradient, const Tensors& saved) {
    const at::Tensor given = gradient.contiguous(at::MemoryFormat::ChannelsLast);
    const at::Tensor dx = std::get<0>(at::convolution_backward(
        given, saved[0], saved[1], saved[1].size(0), geometry.stride, geometry.padding, geometry.dilation,
        /*transposed=*/false, /*output_padding=*/0, /*groups=*/1, {needs_gradient(saved[0]), false, false}));
    return Tensors{dx, filter_gradient(given, saved[0], saved[1].size(2), geometry),
                   has_bias ? given.sum({0, 2, 3}) : at::Tensor()};
  };
  return with_backward(slide(x.detach(), laid_out, bias.defined() ? bias.detach() : bias), {x, filters, bias},
                       {x, laid_out}, backward);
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
  // The filters are transformed anew at each step, and each thread has a gradient of its own for them. Either takes as
  // long as convolving several hundred positions.
  if (has_kernels(x) && needs_gradient(filters) && x.scalar_type() == at::kFloat &&
      x.numel() / x.size(1) >= 1000 * std::max(at::get_num_threads(), 2) &&
      Winograd::suits(filters.sizes(), geometry, x.sizes()))
    return by_winograd(x, filters, bias);
  return ordinary(x, filters, bias, geometry);
}

}  // namespace

Conv::Conv(Affine kernel, ConvGeometry geometry, std::optional<BatchNorm> norm, bool standardised)
    : kernel_(std::move(kernel)),
      geometry_(geometry),
      norm_(std::move(norm)),
      standardised_(standardised),
      plain_(tensors_of(kernel_, norm_)),
      packed_(tensors_of(kernel_, norm_)),
      by_tap_(tensors_of(kernel_, norm_)) {}

at::Tensor Conv::filters() const {
  if (!standardised_) return kernel_.weight;
  const at::Tensor flat = kernel_.weight.flatten(1);
  return at::layer_norm(flat, flat.size(1), /*weight=*/{}, /*bias=*/{}, /*eps=*/1e-8).view_as(kernel_.weight);
}

Affine Conv::folded() const {
  const Affine own = {filters(), kernel_.bias};
  return norm_ ? norm_->folded_into(own) : own;
}

at::Tensor Conv::slide_depthwise(const at::Tensor& x) const {
  const Affine all = by_tap_.get([&] {
    const auto [weight, bias] = folded();
    return Affine{weight.flatten(1).t().contiguous(),
                  bias.defined() ? bias.contiguous() : weight.new_zeros({x.size(1)})};
  });
  const at::Tensor grid = as_grid(x).contiguous();
  const at::Tensor y =
      at::empty({x.size(0), output_size(x.size(2)), output_size(x.size(3)), x.size(1)}, operand_type());
  const kernels::Depthwise job = {{x.size(2), x.size(3), x.size(1), kernel_.weight.size(2)},
                                  geometry_.stride,
                                  geometry_.padding,
                                  y.size(1),
                                  y.size(2),
                                  all.weight.data_ptr<float>(),
                                  all.bias.data_ptr<float>()};
  kernels::depthwise(job, x.size(0), buffer_of(grid), buffer_of(y));
  return as_map(y);
}

at::Tensor Conv::operator()(const at::Tensor& x, Activation activation, const at::Tensor& residual) const {
  constexpr int64_t fewest_quantised = 8;  // The first layer reads three channels, and is where rounding hurts most.
  const int64_t groups = geometry_.groups;
  const int64_t side = kernel_.weight.size(2);
  const Operand operand = next_operand(/*may_quantise=*/groups == 1 && x.size(1) >= fewest_quantised);
  multiply_adds += x.size(0) * output_size(x.size(2)) * output_size(x.size(3)) * kernel_.weight.numel();
  const at::ScalarType type = operand_type();
  const auto cast = [&](const at::Tensor& tensor) { return tensor.defined() ? tensor.to(type) : tensor; };
  if (takes_fast_path(x) && groups == x.size(1) && kernel_.weight.sizes() == at::IntArrayRef({groups, 1, side, side}) &&
      geometry_.stride <= 2 && geometry_.dilation == 1 && !residual.defined())
    return activate(slide_depthwise(x), activation);
  if (takes_fast_path(x) && (groups == 1 || onednn::available())) {
    const auto pack = [&]() -> Multiplier {
      if (operand == Operand::fp32 && Winograd::suits(kernel_.weight.sizes(), geometry_, x.sizes()))
        return Winograd(folded());
      return Product(folded(), operand, geometry_, x.sizes());
    };
    const Multiplier product = packed_.get(pack, operand);
    const at::Tensor added = residual.defined() ? as_grid(cast(residual)).contiguous() : residual;
    return as_map(product(as_grid(x), {type, activation, added, /*overwrites=*/true}));
  }
  const bool folds = !x.is_cpu() && !c10::GradMode::is_enabled();
  const auto fold = [&] {
    const auto [weight, bias] = folded().to(type);
    return Affine{weight.contiguous(at::MemoryFormat::ChannelsLast), bias};
  };
  const Affine all = folds ? plain_.get(fold, operand) : Affine{filters(), cast(kernel_.bias)};
  const at::Tensor y = convolve(cast(x), all.weight, all.bias, geometry_);
  if (norm_ && !folds) return (*norm_)(y, activation, cast(residual));
  const at::Tensor sum = residual.defined() ? y + cast(residual) : y;
  return activation == Activation::relu ? sum.relu_() : activate(sum, activation);
}

int64_t Conv::output_size(int64_t input_size) const {
  return geometry_.output_size(input_size, kernel_.weight.size(2));
}

}  // namespace unseen::ops
