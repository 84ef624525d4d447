#include "unseen/ops/weight_gradient.h"

#include <numeric>

#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/weight_gradient.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/product.h"
#include "unseen/ops/slices.h"
#include "unseen/ops/transpose.h"

namespace unseen::ops {
namespace {

using kernels::channel_step;

/// Threads that share the positions need sums of their own. Threads that share the outputs each copy every patch.
bool shares_positions(int64_t positions, int64_t outputs) { return positions > 4 * outputs * at::get_num_threads(); }

bool suits_bf16(const at::Tensor& x, int64_t outputs) {
  return x.scalar_type() == at::kBFloat16 && outputs % channel_step == 0 && x.size(1) % channel_step == 0 &&
         kernels::has_weight_gradient();
}

}  // namespace

bool suits_kernel(const at::Tensor& x, at::IntArrayRef filters, const ConvGeometry& geometry) {
  constexpr int64_t repays_copies = 64;  // Outputs for each thread.
  const int64_t side = filters[2];
  if (x.numel() == 0 || x.size(1) < channel_step || filters[3] != side) return false;
  if (x.scalar_type() != at::kFloat) return suits_bf16(x, filters[0]);
  const int64_t positions = x.size(0) * geometry.output_size(x.size(2), side) * geometry.output_size(x.size(3), side);
  return shares_positions(positions, filters[0]) || filters[0] >= repays_copies * at::get_num_threads();
}

at::Tensor weight_gradient(const at::Tensor& dy, const at::Tensor& x) {
  if (x.scalar_type() == at::kFloat) {
    constexpr int64_t run = 600;  // Rows whose copies stay in the caches.
    at::Tensor sum;
    for (int64_t first = 0; first < x.size(0); first += run) {
      sum = Product({x.slice(0, first, first + run).t()}, Operand::fp32)(transposed(dy.slice(0, first, first + run)),
                                                                         {.residual = sum, .overwrites = true});
    }
    return sum;
  }
  if (!suits_bf16(x, dy.size(1))) return dy.t().mm(x);
  const auto as_column = [](const at::Tensor& rows) { return as_map(rows.view({1, rows.size(0), 1, -1})); };
  return filter_gradient(as_column(dy), as_column(x), 1, {}).flatten(1);
}

at::Tensor filter_gradient(const at::Tensor& dy, const at::Tensor& x, int64_t side, const ConvGeometry& geometry) {
  const at::Tensor input = as_grid(x).contiguous();
  const at::Tensor given = as_grid(dy).contiguous();
  const int64_t outputs = given.size(3);
  const int64_t positions = given.numel() / outputs;
  TORCH_CHECK(positions > 0 && given.scalar_type() == input.scalar_type());
  const kernels::Patches patches = {buffer_of(input), input.size(1),    input.size(2), input.size(3),
                                    given.size(1),    given.size(2),    side,          geometry.stride,
                                    geometry.padding, geometry.dilation};
  const int64_t columns = patches.padded_size();
  at::Tensor sums;
  if (shares_positions(positions, outputs)) {
    sums = sum_slices(positions, outputs * columns, [&](int64_t first, int64_t count, float* to) {
      kernels::weight_gradient({patches, buffer_of(given), outputs, outputs, first, count}, to);
    });
  } else {
    sums = at::empty({outputs * columns}, at::kFloat);
    const int64_t step = std::gcd(outputs, channel_step);
    for_slices(outputs / step, [&](int64_t first, int64_t count) {
      kernels::weight_gradient({patches, buffer_of(given, first * step), outputs, count * step, 0, positions},
                               sums.data_ptr<float>() + first * step * columns);
    });
  }
  return as_map(sums.view({outputs, columns}).slice(1, 0, patches.size()).unflatten(1, {side, side, -1}));
}

}  // namespace unseen::ops
