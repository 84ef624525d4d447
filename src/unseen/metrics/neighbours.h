#pragma once

#include "unseen/core/runtime.h"
#include "unseen/core/tensor.h"

namespace unseen {

struct Neighbour {
  float distance = 0;  ///< Squared.
  int32_t row = 0;

  auto operator<=>(const Neighbour&) const = default;
};

/// The `k` rows of `points` that are nearest to each row of `queries`, or as many as there are, nearest first. Both
/// must be centred alike. If the two are one tensor, no row is its own neighbour.
std::vector<std::vector<Neighbour>> nearest_rows(const at::Tensor& queries, const at::Tensor& points, int64_t k,
                                                 const Runtime& runtime);

}  // namespace unseen
