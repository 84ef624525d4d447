#include "unseen/ops/winograd.h"

#include "unseen/ops/kernels/outer_products.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {
namespace {

using kernels::planes;
using kernels::Squares;

/// [planes, 9]: the value of a filter's polynomial at each pair of points, over Lagrange's denominator.
at::Tensor make_filter_transform() {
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

const at::Tensor& filter_transform() {
  static const at::Tensor transform = make_filter_transform();
  return transform;
}

int64_t steps(int64_t length, int64_t step) { return (length + step - 1) / step; }

/// Products are quickest in whole panels.
int64_t padded(int64_t outputs) { return kernels::rounded_up(outputs, kernels::panel_step()); }

int64_t square_count(const at::Tensor& grid) {
  return grid.size(0) * steps(grid.size(1), kernels::square_side) * steps(grid.size(2), kernels::square_side);
}

/// Calls `work(in, out)` on runs of those squares, with their windows transformed in one, and room for that many
/// `outputs` in the other.
template <class Work>
void for_runs(const at::Tensor& grid, int64_t outputs, int64_t start, int64_t length, Work work) {
  // A short run stays in the second cache, but each run reads all the filters.
  const int64_t most_at_once =
      std::clamp<int64_t>(std::min(grid.size(3), outputs) / 2, 36, kernels::most_outer_products);
  constexpr int64_t line = kernels::spare_floats;  // One more of the cache's, so that planes fall on different sets.
  constexpr int64_t tile = 6;
  static_assert(kernels::most_outer_products % tile == 0);
  const int64_t each = kernels::rounded_up(steps(length, steps(length, most_at_once)), tile);
  const at::Tensor before = at::empty({planes, each * grid.size(3) + line}, at::kFloat);
  const at::Tensor after = at::empty({planes, each * padded(outputs) + line}, at::kFloat);
  for (int64_t first = start; first < start + length; first += each) {
    const auto squares = [&](int64_t channels, int64_t row_stride, const at::Tensor& room) -> Squares {
      return {grid.size(1),           grid.size(2), channels,    first, std::min(each, start + length - first),
              room.data_ptr<float>(), row_stride,   room.size(1)};
    };
    const Squares in = squares(grid.size(3), grid.size(3), before);
    kernels::transform_windows(in, elements<float>(grid).data());
    work(in, squares(outputs, padded(outputs), after));
  }
}

}  // namespace

bool Winograd::suits(at::IntArrayRef filters, const ConvGeometry& geometry, at::IntArrayRef input) {
  const auto& [stride, padding, groups, dilation] = geometry;
  // On a smaller map, reading four times the weights takes most of what is saved.
  return filters[2] == 3 && filters[3] == 3 && stride == 1 && padding == 1 && groups == 1 && dilation == 1 &&
         filters[1] >= 16 && std::min(input[2], input[3]) >= 12;
}

Winograd::Winograd(const Affine& kernel)
    : bias_(kernel.bias.defined() ? kernel.bias.contiguous() : kernel.weight.new_zeros({kernel.weight.size(0)})) {
  const int64_t outputs = kernel.weight.size(0);
  const int64_t inputs = kernel.weight.size(1);
  panels_ = at::empty({planes, padded(outputs), inputs}, at::kFloat);
  no_terms_ = at::empty({3, padded(outputs)}, at::kFloat).zero_();
  const at::Tensor all = filter_transform().mm(kernel.weight.reshape({-1, 9}).t());
  const float* from = elements<float>(all).data();
  for_slices(planes, [&](int64_t first, int64_t count) {
    for (int64_t plane = first; plane < first + count; ++plane)
      kernels::pack(from + plane * outputs * inputs, inputs, 1, 0, outputs, panels_of(plane));
  });
}

kernels::Panels Winograd::panels_of(int64_t plane) const {
  return {Operand::fp32, panels_.size(1), panels_.size(2), panels_.data_ptr<float>() + plane * panels_.stride(0),
          no_terms_.data_ptr<float>()};
}

void Winograd::multiply(const Squares& in, const Squares& out) const {
  for (int64_t i = 0; i < planes; ++i) multiply_rows(in.plane(i), in.count, panels_of(i), out.plane(i));
}

at::Tensor Winograd::operator()(const at::Tensor& x, const Ending& ending) const {
  const at::Tensor grid = x.to(at::kFloat).contiguous();
  const std::array shape = {grid.size(0), grid.size(1), grid.size(2), bias_.size(0)};
  const at::Tensor& residual = ending.residual;
  TORCH_CHECK(grid.size(3) == panels_.size(2) && (!residual.defined() || residual.sizes().equals(shape)));
  const at::Tensor y = ending.overwrites && residual.defined() ? residual : at::empty(shape, at::kFloat);
  const bool rectifies = ending.activation == Activation::relu;
  for_slices(square_count(grid), [&](int64_t start, int64_t length) {
    for_runs(grid, y.size(3), start, length, [&](const Squares& in, const Squares& out) {
      multiply(in, out);
      kernels::restore_squares(out, bias_.data_ptr<float>(), residual.defined() ? residual.data_ptr<float>() : nullptr,
                               rectifies, y.data_ptr<float>());
    });
  });
  return rectifies ? y : activate(y, ending.activation);
}

// dx is a convolution of dy with the filters turned round. sum(dx * x) equals sum(dy * y), and so has the loss's
// gradient in the filters. Both gradients therefore come from the windows of dy.
Tensors Winograd::gradients(const at::Tensor& filters, const at::Tensor& dy, const at::Tensor& x) {
  const Winograd turned({filters.transpose(0, 1).flip({2, 3})});
  const at::Tensor dx = at::empty(x.sizes(), at::kFloat);
  const int64_t stride = padded(x.size(3));
  const int64_t each = dy.size(3) * stride;
  const at::Tensor sums = sum_slices(square_count(x), planes * each, [&](int64_t start, int64_t length, float* to) {
    for_runs(dy, x.size(3), start, length, [&](const Squares& in, const Squares& out) {
      turned.multiply(in, out);
      kernels::restore_squares(out, turned.bias_.data_ptr<float>(), nullptr, false, dx.data_ptr<float>());
      kernels::spread_squares(out, elements<float>(x).data());
      for (int64_t i = 0; i < planes; ++i)
        kernels::add_outer_products({in.plane(i), in.channels}, {out.plane(i), stride}, in.count, to + i * each,
                                    stride);
    });
  });
  const at::Tensor by_plane = sums.view({planes, -1, stride}).narrow(2, 0, x.size(3));
  return {dx, by_plane.flatten(1).t().mm(filter_transform().flip(1)).view(filters.sizes())};
}

}  // namespace unseen::ops
