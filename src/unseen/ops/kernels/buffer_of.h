#pragma once

#include "unseen/core/tensor.h"
#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops {

inline kernels::Buffer buffer_of(const at::Tensor& tensor) {
  const bool is_bf16 = tensor.scalar_type() == at::kBFloat16;
  TORCH_CHECK(tensor.is_contiguous() && (is_bf16 || tensor.scalar_type() == at::kFloat));
  return {tensor.data_ptr(), is_bf16};
}

}  // namespace unseen::ops
