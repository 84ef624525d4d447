#include "unseen/ops/pool.h"

#include <ATen/ops/max_pool2d.h>

#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/rows.h"
#include "unseen/ops/packed.h"

namespace unseen::ops {

at::Tensor max_pool(const at::Tensor& x) {
  if (!takes_fast_path(x)) return at::max_pool2d(x, /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);
  const at::Tensor input = as_grid(x).contiguous();
  const at::Tensor y = input.new_empty({x.size(0), (x.size(2) + 1) / 2, (x.size(3) + 1) / 2, x.size(1)});
  for (int64_t image = 0; image < x.size(0); ++image) {
    kernels::max_pool(buffer_of(input[image]), x.size(2), x.size(3), x.size(1), buffer_of(y[image]));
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
