#pragma once

#include "unseen/core/tensor.h"

namespace unseen::clip {

/// Token numbers, from the mark of the start to that of the end. A negative one is a `context_token`.
using Sentence = Indices;

/// Stands for that row of the learned context; and the reverse.
constexpr int64_t context_token(int64_t row) { return -1 - row; }

/// Some sentences, laid end to end in rows. Under a causal mask nothing after a sentence's end can reach it, and the
/// start that all sentences share comes out the same in each. So a row holds that start once, and no sentence is
/// padded. All tensors are of integers.
struct Packing {
  static constexpr int64_t shared = -1;
  static constexpr int64_t padding = -2;

  at::Tensor tokens;     ///< These three are [rows, length].
  at::Tensor positions;  ///< Within its sentence.
  at::Tensor owners;     ///< Which sentence of its row, or one of the two above.
  at::Tensor ends;       ///< [rows, most sentences in a row]: where each ends.
  at::Tensor filled;     ///< The entries of `ends`, flattened, that stand for a sentence, in order.
};

/// In order, each with about `most_tokens` or fewer.
std::vector<Packing> pack(const std::vector<Sentence>& sentences, int64_t most_tokens);

}  // namespace unseen::clip
