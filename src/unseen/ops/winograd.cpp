#include "unseen/ops/winograd.h"

#include "unseen/ops/kernels/winograd.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {
namespace {

using kernels::planes;

/// [planes, 9]: the value of a filter's polynomial at each pair of points, over Lagrange's denominator.
at::Tensor filter_transform() {
  const std::array<double, 5> points = {0, kernels::near_point, -kernels::near_point, kernels::far_point,
                                        -kernels::far_point};
  const at::Tensor one_axis = at::empty({kernels::window_side, 3}, at::kDouble).zero_();
  for (auto row = elements<double>(one_axis).begin(); const double point : points) {
    double value = 1;
    for (const double other : points) value /= other != point ? point - other : 1;
    row = std::ranges::copy(std::array{value, value * point, value * point * point}, row).out;
  }
  one_axis[-1][-1] = 1;
  return one_axis.kron(one_axis).to(at::kFloat);
}

}  // namespace

bool Winograd::suits(at::IntArrayRef filters, const ConvGeometry& geometry, at::IntArrayRef input) {
  const auto& [stride, padding, groups, dilation] = geometry;
  // On a smaller map, reading four times the weights takes most of what is saved.
  return filters[2] == 3 && filters[3] == 3 && stride == 1 && padding == 1 && groups == 1 && dilation == 1 &&
         filters[1] >= 16 && std::min(input[2], input[3]) >= 12;
}

Winograd::Winograd(const Affine& kernel)
    : products_(std::make_shared<std::vector<Product>>()),
      bias_(kernel.bias.defined() ? kernel.bias.contiguous() : kernel.weight.new_zeros({kernel.weight.size(0)})) {
  const at::Tensor all = filter_transform().mm(kernel.weight.reshape({-1, 9}).t());
  for (const at::Tensor& plane : all.unbind())
    products_->emplace_back(Affine{plane.view({bias_.size(0), -1})}, Operand::fp32);
}

at::Tensor Winograd::operator()(const at::Tensor& x, const Ending& ending) const {
  constexpr int64_t most_at_once = 132;  // Squares, so that their transforms stay in the caches.
  const at::Tensor grid = x.to(at::kFloat).contiguous();
  const int64_t height = grid.size(1);
  const int64_t width = grid.size(2);
  const std::array shape = {grid.size(0), height, width, bias_.size(0)};
  const at::Tensor& residual = ending.residual;
  TORCH_CHECK(grid.size(3) == products_->front().inputs() && (!residual.defined() || residual.sizes().equals(shape)));
  const at::Tensor y = ending.overwrites && residual.defined() ? residual : at::empty(shape, at::kFloat);
  const bool rectifies = ending.activation == Activation::relu;

  const auto steps = [](int64_t length, int64_t step) { return (length + step - 1) / step; };
  const int64_t total = grid.size(0) * steps(height, kernels::square_side) * steps(width, kernels::square_side);
  for_slices(total, [&](int64_t start, int64_t length) {
    const int64_t each = kernels::rounded_up(steps(length, steps(length, most_at_once)), 6);
    // One line more, so that the planes fall on different sets of the cache.
    const at::Tensor before = at::empty({planes, each * grid.size(3) + 16}, at::kFloat);
    const at::Tensor after = at::empty({planes, each * y.size(3) + 16}, at::kFloat);
    for (int64_t first = start; first < start + length; first += each) {
      const int64_t count = std::min(each, start + length - first);
      const kernels::Squares in = {height, width, grid.size(3), first, count, before.data_ptr<float>(), before.size(1)};
      const kernels::Squares out = {height, width, y.size(3), first, count, after.data_ptr<float>(), after.size(1)};
      kernels::transform_windows(in, grid.data_ptr<float>());
      for (int64_t i = 0; i < planes; ++i)
        (*products_)[i].multiply_rows(in.transforms + i * in.plane_stride, count,
                                      out.transforms + i * out.plane_stride);
      kernels::restore_squares(out, bias_.data_ptr<float>(), residual.defined() ? residual.data_ptr<float>() : nullptr,
                               rectifies, y.data_ptr<float>());
    }
  });
  return rectifies ? y : activate(y, ending.activation);
}

}  // namespace unseen::ops
