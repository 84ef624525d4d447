#pragma once

#include "unseen/core/random.h"
#include "unseen/ops/product.h"

/// Tensors that an objective owns and trains.
namespace unseen {

/// A copy on that device, which asks for its gradient.
inline at::Tensor trainable(const at::Tensor& start, c10::Device device) {
  return start.detach().to(device, at::kFloat, /*non_blocking=*/false, /*copy=*/true).contiguous().requires_grad_();
}

/// A linear layer as PyTorch starts one: uniform, within one over the root of its inputs.
inline ops::Affine new_layer(int64_t inputs, int64_t outputs, Random& random, c10::Device device) {
  const auto drawn = [&](at::IntArrayRef shape) {
    const at::Tensor tensor = at::empty(shape, at::kFloat);
    for (float& value : elements<float>(tensor))
      value = static_cast<float>((2 * random.uniform() - 1) / std::sqrt(inputs));
    return trainable(tensor, device);
  };
  return {drawn({outputs, inputs}), drawn({outputs})};
}

}  // namespace unseen
