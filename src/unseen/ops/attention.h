#pragma once

#include <optional>

#include "unseen/core/tensor.h"

namespace unseen::ops {

struct AttentionOptions {
  int64_t heads = 1;
  std::optional<double> scale;  ///< By default, one over the root of a head's width.
  at::Tensor bias;              ///< [n, heads, queries, keys] in fp32, repeated along the batch; or undefined.
};

/// Multi-head softmax(scale q k' + bias) v. Each is [batch, tokens, width], all of one type, and may be a slice of one
/// product. The result has the shape of `q`.
at::Tensor attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const AttentionOptions& options);

}  // namespace unseen::ops
