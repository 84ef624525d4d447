#pragma once

#include <deque>
#include <functional>

#include "unseen/core/tensor.h"

namespace unseen {

/// The memory of L-BFGS (Liu and Nocedal 1989): it turns gradients into search directions. The caller takes the steps.
class Lbfgs {
 public:
  /// Multiplies by a guess at the inverse Hessian. Its scale does not matter after the first step.
  using Preconditioner = std::function<at::Tensor(const at::Tensor&)>;

  at::Tensor direction(const at::Tensor& gradient, const Preconditioner& precondition) const;
  void remember(const at::Tensor& step, const at::Tensor& gradient_change);

 private:
  struct Pair {
    at::Tensor step;
    at::Tensor change;
    double curvature = 0;
  };
  std::deque<Pair> pairs_;  ///< Newest first.
};

/// The sum of the products of two contiguous tensors' elements.
inline double inner(const at::Tensor& a, const at::Tensor& b) { return a.view(-1).dot(b.view(-1)).item<double>(); }

}  // namespace unseen
