#include "unseen/ops/pool.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/max_pool2d.h>

#include "unseen/ops/backward.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/rows.h"
#include "unseen/ops/kernels/windows.h"
#include "unseen/ops/onednn.h"
#include "unseen/ops/path.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {
namespace {

at::Tensor differences(const at::Tensor& map, int64_t side, bool transposed) {
  const at::Tensor grid = as_grid(map.detach()).contiguous();
  const at::Tensor y = grid.new_empty(grid.sizes());
  const kernels::Window window = {grid.size(1), grid.size(2), grid.size(3), side};
  const int64_t size = grid.numel() / grid.size(0);
  for_slices(grid.size(0), [&](int64_t first, int64_t count) {
    for (int64_t image = first; image < first + count; ++image)
      kernels::pool_difference(window, grid.data_ptr<float>() + image * size, transposed,
                               y.data_ptr<float>() + image * size);
  });
  return as_map(y);
}

}  // namespace

at::Tensor pool_difference(const at::Tensor& x, int64_t side) {
  TORCH_CHECK(side % 2 == 1, "the pooling window must be of odd size");
  if (!has_kernels(x))
    return at::avg_pool2d(x, side, /*stride=*/1, side / 2, /*ceil_mode=*/false, /*count_include_pad=*/false) - x;
  at::Tensor y = differences(x, side, /*transposed=*/false);
  if (takes_fast_path(x)) return y;
  return with_backward(y, {x}, {}, [side](const at::Tensor& gradient, const Tensors&) {
    return Tensors{differences(gradient, side, /*transposed=*/true)};
  });
}

at::Tensor max_pool(const at::Tensor& x, int64_t side, int64_t padding) {
  if (!takes_fast_path(x)) return at::max_pool2d(x, side, /*stride=*/2, padding);
  const ConvGeometry geometry = {2, padding};
  const at::Tensor input = as_grid(x).contiguous();
  const at::Tensor y = input.new_empty(
      {x.size(0), geometry.output_size(x.size(2), side), geometry.output_size(x.size(3), side), x.size(1)});
  for (int64_t image = 0; image < x.size(0); ++image) {
    kernels::max_pool(buffer_of(input[image]), x.size(2), x.size(3), x.size(1), side, padding, buffer_of(y[image]));
  }
  return as_map(y);
}

at::Tensor mean_positions(const at::Tensor& x) {
  if (!takes_fast_path(x)) return x.mean(1, /*keepdim=*/false, at::kFloat);
  at::Tensor means = at::empty({x.size(0), x.size(2)}, at::kFloat);
  for (int64_t image = 0; image < x.size(0); ++image) {
    const at::Tensor rows = x[image].contiguous();
    kernels::mean_rows(buffer_of(rows), x.size(1), x.size(2), means[image].data_ptr<float>());
  }
  return means;
}

}  // namespace unseen::ops
