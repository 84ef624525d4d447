#pragma once

#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops::kernels {

/// [batch, count, heads * depth], with strides in elements.
struct Tokens {
  void* data = nullptr;
  int64_t count = 0;
  int64_t batch_stride = 0;
  int64_t token_stride = 0;
};

struct Attention {
  Tokens queries;
  Tokens keys;
  Tokens values;
  bool is_bf16 = false;
  int64_t heads = 0;
  int64_t depth = 0;  ///< The width of one head.
  float scale = 1;
  const float* bias = nullptr;  ///< [bias_count, heads, queries, keys], or null.
  int64_t bias_count = 1;
  int64_t first_part = 0;  ///< A part is one head of one image, and a call does a run of them.
  int64_t parts = 0;
};

/// All are of the type of the job's tokens, but for the bias, which is added to and may be null.
struct AttentionGradients {
  Tokens output;  ///< Given; the others are written.
  Tokens queries;
  Tokens keys;
  Tokens values;
  float* bias = nullptr;
};

/// `out` has the shape and the type of the queries.
void attention(const Attention& job, const Tokens& out);

void attention_backward(const Attention& job, const AttentionGradients& gradients);

}  // namespace unseen::ops::kernels
