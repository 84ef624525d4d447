#include "unseen/ops/norm.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linalg_vector_norm.h>

#include "unseen/ops/backward.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/channels.h"
#include "unseen/ops/kernels/gradients.h"
#include "unseen/ops/kernels/rows.h"
#include "unseen/ops/path.h"

#include "unseen/ops/precision.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {

at::Tensor unit_rows(const at::Tensor& x) {
  return x / at::linalg_vector_norm(x, 2, -1, /*keepdim=*/true).clamp_min(1e-30);
}

at::Tensor LayerNorm::operator()(const at::Tensor& x) const {
  const at::Tensor input = (takes_fast_path(x) ? x : x.to(at::kFloat)).contiguous();
  const int64_t width = weight.numel();
  if (!has_kernels(x)) return at::layer_norm(input, {width}, weight, bias, epsilon).to(operand_type());
  TORCH_CHECK(input.size(-1) == width);
  at::Tensor y = at::empty(input.sizes(), operand_type());
  const int64_t rows = input.numel() / width;
  const auto small = static_cast<float>(epsilon);
  for_slices(rows, [&](int64_t first, int64_t length) {
    kernels::layer_norm(buffer_of(input, first * width), length, width, weight.data_ptr<float>(),
                        bias.data_ptr<float>(), small, buffer_of(y, first * width));
  });
  if (takes_fast_path(x)) return y;
  return with_backward(
      y, {input, weight, bias}, {input, weight}, [=](const at::Tensor& gradient, const Tensors& saved) {
        const at::Tensor given = gradient.contiguous();
        const at::Tensor dx = at::empty(given.sizes(), at::kFloat);
        const at::Tensor sums = sum_slices(rows, 2 * width, [&](int64_t first, int64_t length, float* to) {
          kernels::layer_norm_backward(saved[0].data_ptr<float>() + first * width, buffer_of(given, first * width),
                                       length, width, saved[1].data_ptr<float>(), small,
                                       dx.data_ptr<float>() + first * width, to);
        });
        return Tensors{dx, sums.slice(0, 0, width), sums.slice(0, width)};
      });
}

at::Tensor ResponseNorm::operator()(const at::Tensor& x) const {
  const auto gain_of = [&](const at::Tensor& response) {
    return 1 + weight.view(-1) * (response / (response.mean(-1, /*keepdim=*/true) + 1e-6));
  };
  if (!takes_fast_path(x)) {
    const at::Tensor gain = gain_of(at::linalg_vector_norm(x, 2, {1, 2}, /*keepdim=*/true, at::kFloat));
    return bias.to(x.scalar_type()).addcmul(x, gain.to(x.scalar_type()));
  }
  at::Tensor y = x.contiguous();
  const int64_t width = x.size(3);
  for (int64_t image = 0; image < x.size(0); ++image) {
    const kernels::Buffer values = buffer_of(y[image]);
    const kernels::ChannelJob job = {values, x.size(1) * x.size(2), width, values};
    const at::Tensor sums = at::empty({3, width}, at::kFloat).zero_();
    kernels::sum_moments(job, /*centre=*/sums[2].data_ptr<float>(), sums.data_ptr<float>());
    kernels::scale_channels(job, at::cat({gain_of(sums[1].sqrt_()), bias.view(-1)}).data_ptr<float>(), {});
  }
  return y;
}

}  // namespace unseen::ops
