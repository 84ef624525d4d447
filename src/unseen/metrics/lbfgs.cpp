#include "unseen/metrics/lbfgs.h"

namespace unseen {

at::Tensor Lbfgs::direction(const at::Tensor& gradient, const Preconditioner& precondition) const {
  at::Tensor direction = -gradient;
  std::vector<double> weights;
  for (const Pair& pair : pairs_) {
    direction.sub_(pair.change, weights.emplace_back(inner(pair.step, direction) / pair.curvature));
  }
  direction = precondition(direction);
  if (pairs_.empty()) return direction;
  const Pair& newest = pairs_.front();
  direction.mul_(newest.curvature / inner(newest.change, precondition(newest.change)));
  for (size_t i = pairs_.size(); i-- > 0;) {
    direction.add_(pairs_[i].step, weights[i] - inner(pairs_[i].change, direction) / pairs_[i].curvature);
  }
  return direction;
}

void Lbfgs::remember(const at::Tensor& step, const at::Tensor& gradient_change) {
  constexpr size_t memory = 8;
  const double curvature = inner(step, gradient_change);
  if (curvature > 0) pairs_.push_front({step, gradient_change, curvature});
  if (pairs_.size() > memory) pairs_.pop_back();
}

}  // namespace unseen
