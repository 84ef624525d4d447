#pragma once

#include "unseen/core/random.h"
#include "unseen/core/text.h"
#include "unseen/formats/safetensors.h"
#include "unseen/ops/product.h"

/// The tensors that are trained.
namespace unseen {

/// A copy on that device, which asks for its gradient.
inline at::Tensor trainable(const at::Tensor& start, c10::Device device) {
  return start.detach().to(device, at::kFloat, /*non_blocking=*/false, /*copy=*/true).contiguous().requires_grad_();
}

/// Those of a model's tensors that training changes: the ones that ask for a gradient, and their running statistics.
inline NamedTensors changing(const NamedTensors& tensors) {
  NamedTensors some = tensors;
  std::erase_if(some, [&](const auto& entry) {
    return !tensors.at(replaced(replaced(entry.first, "running_mean", "weight"), "running_var", "weight"))
                .requires_grad();
  });
  return some;
}

/// Standard normal numbers.
inline at::Tensor normal(at::IntArrayRef shape, Random& random) {
  return generated(shape, [&] { return random.normal(); });
}

/// A linear layer as PyTorch starts one: uniform, within one over the root of its inputs.
inline ops::Affine new_layer(int64_t inputs, int64_t outputs, Random& random, c10::Device device) {
  const auto next = [&] { return (2 * random.uniform() - 1) / std::sqrt(inputs); };
  return {trainable(generated({outputs, inputs}, next), device), trainable(generated({outputs}, next), device)};
}

}  // namespace unseen
