#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops {

/// From the element at `offset` on. An undefined tensor gives a null buffer.
inline kernels::Buffer buffer_of(const at::Tensor& tensor, int64_t offset = 0) {
  if (!tensor.defined()) return {};
  const bool is_bf16 = tensor.scalar_type() == at::kBFloat16;
  TORCH_CHECK(tensor.is_contiguous() && (is_bf16 || tensor.scalar_type() == at::kFloat));
  return {static_cast<char*>(tensor.data_ptr()) + offset * tensor.element_size(), is_bf16};
}

}  // namespace unseen::ops
