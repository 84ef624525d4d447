#pragma once

#include "unseen/core/ranks.h"
#include "unseen/core/tensor.h"

namespace unseen::ops {

/// Where the images that this process trains on stand in a step's batch.
struct BatchPlace {
  int64_t first = 0;
  Ranks ranks;       ///< That run their images at the same time, as one batch,
  double share = 1;  ///< of which this many are here.

  /// From a mean over the images that are here, that over all of them. Autograd can follow it.
  at::Tensor mean(const at::Tensor& own) const;
};

/// Puts the operators that this thread calls in training mode for as long as it lives: a batch norm that is not frozen
/// uses the batch's statistics and updates its own, and residual branches are dropped at random.
class TrainingScope {
 public:
  explicit TrainingScope(uint64_t seed, BatchPlace place = {});
  TrainingScope(const TrainingScope&) = delete;
  TrainingScope& operator=(const TrainingScope&) = delete;
  ~TrainingScope();

  /// Null outside training.
  static TrainingScope* current();

  uint64_t seed;  ///< Of the next random choice.
  const BatchPlace place;

 private:
  TrainingScope* outer_;
};

/// Suspends any TrainingScope of this thread, for a frozen network that is run within a step.
class EvaluationScope {
 public:
  EvaluationScope();
  EvaluationScope(const EvaluationScope&) = delete;
  EvaluationScope& operator=(const EvaluationScope&) = delete;
  ~EvaluationScope();

 private:
  TrainingScope* suspended_;
};

/// Stochastic depth (Huang et al. 2016): for each image, `each` times, 0 with probability `rate`, or else 1 / (1 -
/// rate). Undefined if nothing can be dropped, as outside training.
at::Tensor survivors(int64_t images, double rate, int64_t each = 1);

/// A residual branch, [batch, ...], times its `survivors`.
at::Tensor drop_path(const at::Tensor& branch, double rate);

/// In training, each value of [batch, width] is dropped as a whole image is by `survivors`.
at::Tensor dropout(const at::Tensor& x, double rate);

}  // namespace unseen::ops
