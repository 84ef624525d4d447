#include "unseen/ops/norm.h"

#include <ATen/ops/layer_norm.h>

#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/rows.h"
#include "unseen/ops/packed.h"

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

}  // namespace unseen::ops
