#pragma once

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// Multi-head softmax(q k' / sqrt(d)) v. `qkv` is [batch, tokens, 3 * width]: queries, then keys, then values.
/// Only the first `queries` tokens ask, so the result is [batch, queries, width], in the type of `qkv`.
at::Tensor attention(const at::Tensor& qkv, int64_t heads, int64_t queries);

}  // namespace unseen::ops
