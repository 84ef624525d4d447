#include "unseen/ops/training.h"

#include <utility>

namespace unseen::ops {
namespace {

thread_local TrainingScope* innermost = nullptr;

}  // namespace

TrainingScope::TrainingScope(const Random& random) : random(random), outer_(std::exchange(innermost, this)) {}

TrainingScope::~TrainingScope() { innermost = outer_; }

TrainingScope* TrainingScope::current() { return innermost; }

at::Tensor survivors(int64_t images, double rate) {
  if (innermost == nullptr || rate <= 0) return {};
  std::vector<float> factors(images);
  for (float& factor : factors) factor = innermost->random.uniform() < rate ? 0 : static_cast<float>(1 / (1 - rate));
  return to_tensor(factors);
}

at::Tensor drop_path(const at::Tensor& branch, double rate) {
  const at::Tensor factors = survivors(branch.size(0), rate);
  if (!factors.defined()) return branch;
  Indices shape(branch.dim(), 1);
  shape.front() = -1;
  return branch * factors.to(branch.options()).view(shape);
}

}  // namespace unseen::ops
