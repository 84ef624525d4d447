#pragma once

#include <vector>

#include "unseen/core/tensor.h"

namespace unseen {

struct Clustering {
  Indices clusters;
  std::vector<double> costs;  ///< Each row's squared distance to its centre.
  double inertia = 0;         ///< Their sum.
};

/// Euclidean k-means: greedy k-means++ (Arthur and Vassilvitskii 2007), then Lloyd's iteration, with scikit-learn's
/// stopping rule. All restarts advance together, so that each step is one matrix product. Returns every restart, the
/// lowest inertia first.
std::vector<Clustering> kmeans(const at::Tensor& x, int64_t k, int64_t restarts, uint64_t seed);

}  // namespace unseen
