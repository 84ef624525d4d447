#include "unseen/ops/attention.h"

#include <ATen/ops/scaled_dot_product_attention.h>

#include "unseen/ops/kernels/attention.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/packed.h"

namespace unseen::ops {

at::Tensor attention(const at::Tensor& qkv, int64_t heads, int64_t queries) {
  const int64_t batch = qkv.size(0);
  const int64_t tokens = qkv.size(1);
  const int64_t width = qkv.size(2) / 3;
  TORCH_CHECK(queries <= tokens && qkv.size(2) % (3 * heads) == 0);
  if (!takes_fast_path(qkv)) {
    const at::Tensor parts = qkv.view({batch, tokens, 3, heads, -1}).permute({2, 0, 3, 1, 4});
    const at::Tensor mixed = at::scaled_dot_product_attention(parts[0].narrow(2, 0, queries), parts[1], parts[2]);
    return mixed.transpose(1, 2).reshape({batch, queries, width});  // From [batch, heads, queries, d].
  }
  const at::Tensor input = qkv.contiguous();
  at::Tensor mixed = input.new_empty({batch, queries, width});
  kernels::attention(buffer_of(input), {batch, tokens, queries, heads, width / heads}, buffer_of(mixed));
  return mixed;
}

}  // namespace unseen::ops
