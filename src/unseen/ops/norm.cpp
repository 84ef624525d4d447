#include "unseen/ops/norm.h"

#include <ATen/ops/group_norm.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <cmath>

#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/rows.h"
#include "unseen/ops/packed.h"
#include "unseen/ops/pool.h"

namespace unseen::ops {

at::Tensor LayerNorm::operator()(const at::Tensor& x) const {
  const at::Tensor input = x.to(at::kFloat).contiguous();
  const int64_t width = weight.numel();
  if (!takes_fast_path(x)) return at::layer_norm(input, {width}, weight, bias, epsilon).to(operand_type());
  TORCH_CHECK(input.size(-1) == width);
  at::Tensor y = at::empty(input.sizes(), operand_type());
  kernels::layer_norm(input.data_ptr<float>(), input.numel() / width, width, elements<float>(weight).data(),
                      elements<float>(bias).data(), static_cast<float>(epsilon), buffer_of(y));
  return y;
}

at::Tensor GroupNorm::operator()(const at::Tensor& x) const {
  return at::group_norm(x.to(at::kFloat), groups, weight, bias);
}

at::Tensor ResponseNorm::operator()(const at::Tensor& x) const {
  const at::Tensor response = takes_fast_path(x)
                                  ? mean_positions(x.flatten(1, 2).square()).sqrt_() * std::sqrt(x.size(1) * x.size(2))
                                  : at::linalg_vector_norm(x, 2, {1, 2}, /*keepdim=*/false, at::kFloat);
  const at::Tensor gain =
      1 + weight * (response / (response.mean(1, /*keepdim=*/true) + 1e-6)).view({x.size(0), 1, 1, -1});
  return bias.to(x.scalar_type()).addcmul(x, gain.to(x.scalar_type()));
}

}  // namespace unseen::ops
