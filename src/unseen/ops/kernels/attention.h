#pragma once

#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops::kernels {

/// [batch, count, heads * depth], with strides in elements.
struct Tokens {
  const void* data = nullptr;
  int64_t count = 0;
  int64_t batch_stride = 0;
  int64_t token_stride = 0;
};

struct Attention {
  Tokens queries;
  Tokens keys;
  Tokens values;
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t depth = 0;  ///< The width of one head.
  float scale = 1;
  const float* bias = nullptr;  ///< [bias_count, heads, queries, keys], or null.
  int64_t bias_count = 1;
};

/// `out` is [batch, queries, heads * depth], and of the same type as the tokens.
void attention(const Attention& job, Buffer out);

}  // namespace unseen::ops::kernels
