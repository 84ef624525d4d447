#pragma once

#include "unseen/core/random.h"
#include "unseen/core/tensor.h"

namespace unseen::ops {

/// Puts the operators that this thread calls in training mode for as long as it lives: a batch norm that is not frozen
/// uses the batch's statistics and updates its own, and residual branches are dropped at random.
class TrainingScope {
 public:
  explicit TrainingScope(const Random& random);
  TrainingScope(const TrainingScope&) = delete;
  TrainingScope& operator=(const TrainingScope&) = delete;
  ~TrainingScope();

  /// Null outside training.
  static TrainingScope* current();

  Random random;

 private:
  TrainingScope* outer_;
};

/// Stochastic depth (Huang et al. 2016): for each image 0, with probability `rate`, or else 1 / (1 - rate). Undefined
/// if nothing can be dropped, as outside training.
at::Tensor survivors(int64_t images, double rate);

/// A residual branch, [batch, ...], times its `survivors`.
at::Tensor drop_path(const at::Tensor& branch, double rate);

}  // namespace unseen::ops
