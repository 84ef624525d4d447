#pragma once

#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops::kernels {

struct AttentionShape {
  int64_t batch = 0;
  int64_t tokens = 0;
  int64_t queries = 0;
  int64_t heads = 0;
  int64_t depth = 0;  ///< The width of one head.
};

/// `qkv` is [batch, tokens, 3, heads, depth] and `out` is [batch, queries, heads, depth], both of one type.
void attention(Buffer qkv, const AttentionShape& shape, Buffer out);

}  // namespace unseen::ops::kernels
