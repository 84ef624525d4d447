#pragma once

#include <c10/core/GradMode.h>

#include <utility>

#include "unseen/core/tensor.h"

/// An operator has a plain path, made of LibTorch's own operators, which runs on any device. On a CPU it may also have
/// fused kernels, one set for inference and one for training. The tests compare both with the plain path.
namespace unseen::ops {

/// Keeps this thread's operators on the plain path for as long as it lives. Only that path has second derivatives.
class PlainScope {
 public:
  PlainScope() = default;
  PlainScope(const PlainScope&) = delete;
  PlainScope& operator=(const PlainScope&) = delete;
  ~PlainScope() { active_ = outer_; }

  static bool active() { return active_; }

 private:
  static inline thread_local bool active_ = false;
  bool outer_ = std::exchange(active_, true);
};

inline bool has_kernels(const at::Tensor& x) { return x.is_cpu() && !PlainScope::active(); }

/// Whether the inference kernels serve, which may write over their arguments and leave no trace for autograd.
inline bool takes_fast_path(const at::Tensor& x) { return has_kernels(x) && !c10::GradMode::is_enabled(); }

}  // namespace unseen::ops
