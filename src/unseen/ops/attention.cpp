#include "unseen/ops/attention.h"

#include <ATen/ops/scaled_dot_product_attention.h>

#include <cmath>

#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/attention.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/packed.h"

namespace unseen::ops {

at::Tensor attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const AttentionOptions& options) {
  const auto& [heads, chosen_scale, bias] = options;
  const int64_t batch = q.size(0);
  const int64_t depth = q.size(2) / heads;
  const double scale = chosen_scale.value_or(1 / std::sqrt(depth));
  TORCH_CHECK(depth * heads == q.size(2) && k.sizes() == v.sizes() && k.size(0) == batch && k.size(2) == q.size(2),
              "the attention heads do not divide the width");
  multiply_adds += 2 * q.numel() * k.size(1);
  if (!takes_fast_path(q)) {
    const auto by_head = [&](const at::Tensor& x) { return x.unflatten(2, {-1, depth}).transpose(1, 2); };
    std::optional<at::Tensor> mask;
    if (bias.defined()) mask = bias.to(q.scalar_type()).repeat({batch / bias.size(0), 1, 1, 1});
    return at::scaled_dot_product_attention(by_head(q), by_head(k), by_head(v), mask, /*dropout_p=*/0,
                                            /*is_causal=*/false, scale)
        .transpose(1, 2)
        .flatten(2);
  }
  const auto rows = [&](const at::Tensor& x) {
    TORCH_CHECK(x.stride(2) == 1 && x.scalar_type() == q.scalar_type());
    return kernels::Tokens{x.data_ptr(), x.size(1), x.stride(0), x.stride(1)};
  };
  kernels::Attention job = {rows(q), rows(k), rows(v), batch, heads, depth, static_cast<float>(scale)};
  if (bias.defined()) {
    TORCH_CHECK(bias.sizes().slice(1) == at::IntArrayRef({heads, q.size(1), k.size(1)}));
    job.bias = elements<float>(bias).data();
    job.bias_count = bias.size(0);
  }
  at::Tensor mixed = q.new_empty(q.sizes());
  kernels::attention(job, buffer_of(mixed));
  return mixed;
}

}  // namespace unseen::ops
