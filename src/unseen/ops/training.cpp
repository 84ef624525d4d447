#include "unseen/ops/training.h"

#include "unseen/core/random.h"
#include "unseen/ops/backward.h"

#include <utility>

namespace unseen::ops {
namespace {

thread_local TrainingScope* innermost = nullptr;

}  // namespace

at::Tensor BatchPlace::mean(const at::Tensor& own) const {
  if (ranks.size() == 1) return own;
  at::Tensor all = own.detach() * share;
  ranks.sum({all});
  if (!needs_gradient(own)) return all;
  return with_backward(all, {own}, {}, [place = *this](const at::Tensor& gradient, const Tensors&) {
    const at::Tensor pull = gradient.clone();
    place.ranks.sum({pull});
    return Tensors{pull * place.share};
  });
}

TrainingScope::TrainingScope(uint64_t seed, BatchPlace place)
    : seed(seed), place(std::move(place)), outer_(std::exchange(innermost, this)) {}

TrainingScope::~TrainingScope() { innermost = outer_; }

TrainingScope* TrainingScope::current() { return innermost; }

EvaluationScope::EvaluationScope() : suspended_(std::exchange(innermost, nullptr)) {}

EvaluationScope::~EvaluationScope() { innermost = suspended_; }

at::Tensor survivors(int64_t images, double rate, int64_t each) {
  if (innermost == nullptr || rate <= 0) return {};
  std::vector<float> factors;
  // Each image has a lot of its own, so that it does not matter how the batch is divided.
  const uint64_t seed = split_mix(innermost->seed);
  for (int64_t image = 0; image < images; ++image) {
    QuickRandom lot(seed, std::to_string(innermost->place.first + image));
    for (int64_t i = 0; i < each; ++i)
      factors.push_back(lot.between(0, 1) < rate ? 0 : static_cast<float>(1 / (1 - rate)));
  }
  return to_tensor(factors);
}

at::Tensor drop_path(const at::Tensor& branch, double rate) {
  const at::Tensor factors = survivors(branch.size(0), rate);
  if (!factors.defined()) return branch;
  Indices shape(branch.dim(), 1);
  shape.front() = -1;
  return branch * factors.to(branch.options()).view(shape);
}

at::Tensor dropout(const at::Tensor& x, double rate) {
  const at::Tensor factors = survivors(x.size(0), rate, x.size(1));
  return factors.defined() ? x * factors.to(x.options()).view(x.sizes()) : x;
}

}  // namespace unseen::ops
