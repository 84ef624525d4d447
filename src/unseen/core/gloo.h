#pragma once

#include <chrono>
#include <future>
#include <memory>

#include "unseen/core/launch.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// A process group of PyTorch's distributed layer, on Gloo. Only gloo.cpp names that layer.
class GlooGroup {
 public:
  /// Two groups of all the ranks: one that waits as long as it takes, and one whose exchanges fail after `patience`.
  /// It blocks until all have come, and throws if they do not.
  static std::pair<GlooGroup, GlooGroup> connect(const Launch& launch, std::chrono::seconds patience);

  /// Each starts an exchange that changes contiguous CPU tensors in place. The future throws if it fails.
  std::future<void> sum(const at::Tensor& tensor) const;
  std::future<void> broadcast(const at::Tensor& tensor, int64_t from) const;
  std::future<void> gather(const at::Tensor& own, const std::vector<at::Tensor>& all) const;

 private:
  struct Backend;
  std::shared_ptr<Backend> backend_;
};

}  // namespace unseen
