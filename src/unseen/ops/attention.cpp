#include "unseen/ops/attention.h"

#include <ATen/ops/scaled_dot_product_attention.h>

#include <cmath>

#include "unseen/ops/backward.h"
#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/attention.h"
#include "unseen/ops/path.h"
#include "unseen/ops/slices.h"

namespace unseen::ops {
namespace {

kernels::Tokens tokens_of(const at::Tensor& x) {
  TORCH_CHECK(x.stride(2) == 1);
  return {x.data_ptr(), x.size(1), x.stride(0), x.stride(1)};
}

/// `inputs` are the queries, keys, values and bias.
kernels::Attention job_of(const Tensors& inputs, int64_t heads, double scale, int64_t first_part, int64_t parts) {
  const at::ScalarType type = inputs[0].scalar_type();
  TORCH_CHECK(inputs[1].scalar_type() == type && inputs[2].scalar_type() == type);
  kernels::Attention job = {.queries = tokens_of(inputs[0]),
                            .keys = tokens_of(inputs[1]),
                            .values = tokens_of(inputs[2]),
                            .is_bf16 = type == at::kBFloat16,
                            .heads = heads,
                            .depth = inputs[0].size(2) / heads,
                            .scale = static_cast<float>(scale),
                            .first_part = first_part,
                            .parts = parts};
  if (const at::Tensor& bias = inputs[3]; bias.defined()) {
    TORCH_CHECK(bias.sizes().slice(1) == at::IntArrayRef({heads, job.queries.count, job.keys.count}));
    job.bias = elements<float>(bias).data();
    job.bias_count = bias.size(0);
  }
  return job;
}

Tensors gradients_of(const Tensors& inputs, int64_t heads, double scale, const at::Tensor& output_gradient) {
  Tensors gradients(inputs.size());
  for (size_t i = 0; i < 3; ++i) gradients[i] = inputs[i].new_empty(inputs[i].sizes());
  const bool learns_bias = needs_gradient(inputs[3]);
  const at::Tensor bias = sum_slices(
      inputs[0].size(0) * heads, learns_bias ? inputs[3].numel() : 0, [&](int64_t first, int64_t parts, float* sums) {
        kernels::attention_backward(job_of(inputs, heads, scale, first, parts),
                                    {tokens_of(output_gradient), tokens_of(gradients[0]), tokens_of(gradients[1]),
                                     tokens_of(gradients[2]), learns_bias ? sums : nullptr});
      });
  if (learns_bias) gradients[3] = bias.view_as(inputs[3]);
  return gradients;
}

}  // namespace

at::Tensor attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const AttentionOptions& options) {
  const int64_t heads = options.heads;
  const at::Tensor& bias = options.bias;
  const int64_t batch = q.size(0);
  const int64_t depth = q.size(2) / heads;
  const double scale = options.scale.value_or(1 / std::sqrt(depth));
  TORCH_CHECK(depth * heads == q.size(2) && k.sizes() == v.sizes() && k.size(0) == batch && k.size(2) == q.size(2),
              "the attention heads do not divide the width");
  multiply_adds += 2 * q.numel() * k.size(1);
  if (!has_kernels(q)) {
    const auto by_head = [&](const at::Tensor& x) { return x.unflatten(2, {-1, depth}).transpose(1, 2); };
    std::optional<at::Tensor> mask;
    if (bias.defined()) mask = bias.to(q.scalar_type()).repeat({batch / bias.size(0), 1, 1, 1});
    if (PlainScope::active()) {  // LibTorch's fused kernels have no second derivative.
      const at::Tensor scores = by_head(q).matmul(by_head(k).mT()) * scale;
      return (mask ? scores + *mask : scores).softmax(3).matmul(by_head(v)).transpose(1, 2).flatten(2);
    }
    return at::scaled_dot_product_attention(by_head(q), by_head(k), by_head(v), mask, /*dropout_p=*/0,
                                            /*is_causal=*/false, scale)
        .transpose(1, 2)
        .flatten(2);
  }
  const Tensors inputs = {q, k, v, bias};
  at::Tensor mixed = at::empty(q.sizes(), q.scalar_type());
  for_slices(batch * heads, [&](int64_t first, int64_t parts) {
    kernels::attention(job_of(inputs, heads, scale, first, parts), tokens_of(mixed));
  });
  if (takes_fast_path(q)) return mixed;
  return with_backward(mixed, inputs, inputs, [heads, scale](const at::Tensor& gradient, const Tensors& saved) {
    return gradients_of(saved, heads, scale, gradient.contiguous());
  });
}

}  // namespace unseen::ops
