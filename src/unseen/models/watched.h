#pragma once

#include "unseen/core/tensor.h"

namespace unseen {

/// Where this thread's networks leave the normalised tokens that go into each attention, if anywhere. After a pass it
/// holds those of the last block, which is the last place at which the patches still bear on the class token.
inline thread_local at::Tensor* attention_input = nullptr;

inline at::Tensor watched(at::Tensor tokens) {
  if (attention_input != nullptr) *attention_input = tokens;
  return tokens;
}

}  // namespace unseen
