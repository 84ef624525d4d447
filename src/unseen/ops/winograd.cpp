#include "unseen/ops/winograd.h"

#include "unseen/ops/kernels/winograd.h"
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

int64_t square_count(const at::Tensor& grid) {
  return grid.size(0) * steps(grid.size(1), kernels::square_side) * steps(grid.size(2), kernels::square_side);
}

/// Calls `work(in, out)` on runs of those squares, with their windows transformed in one, and room for that many
/// `outputs` in the other.
template <class Work>
void for_runs(const at::Tensor& grid, int64_t outputs, int64_t start, int64_t length, Work work) {
  constexpr int64_t most_at_once = 132;  // So that their transforms stay in the caches.
  constexpr int64_t line = 16;           // One more of the cache's, so that the planes fall on different sets.
  const int64_t each = kernels::rounded_up(steps(length, steps(length, most_at_once)), 6);
  const at::Tensor before = at::empty({planes, each * grid.size(3) + line}, at::kFloat);
  const at::Tensor after = at::empty({planes, each * outputs + line}, at::kFloat);
  for (int64_t first = start; first < start + length; first += each) {
    const int64_t count = std::min(each, start + length - first);
    const Squares in = {grid.size(1),  grid.size(2), grid.size(3), first, count, before.data_ptr<float>(),
                        before.size(1)};
    kernels::transform_windows(in, elements<float>(grid).data());
    work(in, Squares{in.height, in.width, outputs, first, count, after.data_ptr<float>(), after.size(1)});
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
  const int64_t padded = kernels::rounded_up(outputs, kernels::panel_step());
  panels_ = at::empty({planes, padded, inputs}, at::kFloat);
  no_terms_ = at::empty({3, padded}, at::kFloat).zero_();
  const at::Tensor all = filter_transform().mm(kernel.weight.reshape({-1, 9}).t());
  const float* from = elements<float>(all).data();
  for_slices(planes, [&](int64_t first, int64_t count) {
    for (int64_t plane = first; plane < first + count; ++plane)
      kernels::pack(from + plane * outputs * inputs, inputs, 1, 0, outputs, panels_of(plane));
  });
}

kernels::Panels Winograd::panels_of(int64_t plane) const {
  return {Operand::fp32, bias_.size(0), panels_.size(2), panels_.data_ptr<float>() + plane * panels_.stride(0),
          no_terms_.data_ptr<float>()};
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
      for (int64_t i = 0; i < planes; ++i)
        multiply_rows(in.transforms + i * in.plane_stride, in.count, panels_of(i),
                      out.transforms + i * out.plane_stride);
      kernels::restore_squares(out, bias_.data_ptr<float>(), residual.defined() ? residual.data_ptr<float>() : nullptr,
                               rectifies, y.data_ptr<float>());
    });
  });
  return rectifies ? y : activate(y, ending.activation);
}

at::Tensor Winograd::filter_gradient(const at::Tensor& dy, const at::Tensor& x) {
  const int64_t rows = kernels::rounded_up(dy.size(3), kernels::row_step);
  const int64_t columns = kernels::rounded_up(x.size(3), kernels::vector_step());
  const at::Tensor sums =
      sum_slices(square_count(x), planes * rows * columns, [&](int64_t start, int64_t length, float* to) {
        for_runs(x, dy.size(3), start, length, [&](const Squares& in, const Squares& out) {
          kernels::spread_squares(out, elements<float>(dy).data());
          kernels::add_plane_products(out, in, to);
        });
      });
  const at::Tensor by_plane = sums.view({planes, rows, columns}).narrow(1, 0, dy.size(3)).narrow(2, 0, x.size(3));
  return by_plane.flatten(1).t().mm(filter_transform()).view({dy.size(3), x.size(3), 3, 3});
}

}  // namespace unseen::ops
