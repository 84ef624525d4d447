// A similarity over this temperature is within 15 of 0, so its exponential is safe as it is. What was drawn several
// times is computed once, and counted that often.
#include "unseen/train/objectives/multimodal/contrast.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

namespace unseen::multimodal {
namespace {

constexpr double temperature = 0.07;

at::Tensor logits_of(const at::Tensor& rows, const at::Tensor& columns) {
  return (rows / temperature).matmul(columns.mT());
}

at::Tensor weighted_mean(const at::Tensor& values, const at::Tensor& weights) {
  return (values * weights).sum() / weights.sum();
}

at::Tensor numbers_along(const at::Tensor& x, int64_t axis) {
  return at::arange(x.size(axis), x.options().dtype(at::kLong));
}

}  // namespace

Term sample_term(const at::Tensor& embeddings, const at::Tensor& bank, const at::Tensor& slots,
                 const at::Tensor& draws) {
  const at::Tensor odds = logits_of(embeddings, bank).exp();
  const at::Tensor own = odds.gather(1, slots.unsqueeze(1)).squeeze(1);
  return {((odds * draws).sum(1) / own).log1p().mean(),
          (own >= (odds.detach() * draws.sign()).amax(1)).mean(at::kFloat)};
}

Term dense_term(const at::Tensor& first, const at::Tensor& second, const at::Tensor& places, const at::Tensor& draws) {
  const at::Tensor as_row = draws.unsqueeze(1);
  const at::Tensor as_column = draws.unsqueeze(2);
  const at::Tensor squares = places.square().sum(2, /*keepdim=*/true);
  constexpr double farthest = 60;  // Any further, and the exponential would be denormal, which is slow.
  const at::Tensor nearness =
      (squares + squares.mT()).baddbmm_(places, places.mT(), 1, -2).sqrt_().clamp_max_(farthest).neg_().exp_();
  const at::Tensor shares = as_column / nearness.bmm(as_column).clamp_min(1e-30);
  const at::Tensor targets = nearness.mul_(at::cat({shares, as_column}, 2).bmm(at::cat({as_row, shares.mT()}, 1)));

  const at::Tensor odds = logits_of(first, second).exp_();
  const at::Tensor spread = (as_row.bmm(odds.mT()) * as_row.bmm(odds)).log().squeeze(1);
  const at::Tensor pull = (targets.bmm(second) * first).sum() / temperature;
  const at::Tensor is_best = odds.detach().diagonal(0, 1, 2) >= odds.detach().amax(2);
  return {weighted_mean(spread, draws) - pull / draws.sum(), weighted_mean(is_best, draws)};
}

Term joint_term(const at::Tensor& image, const at::Tensor& graph, const at::Tensor& is_visible) {
  const at::Tensor logits = logits_of(image, graph);
  return {-weighted_mean(logits.log_softmax(2).diagonal(0, 1, 2), is_visible),
          weighted_mean(logits.argmax(2) == numbers_along(logits, 1), is_visible)};
}

Term cross_term(const at::Tensor& features, const at::Tensor& joints) {
  const at::Tensor is_joint =
      (joints == at::arange(joints.max().item<int64_t>() + 1, joints.options()).unsqueeze(1)).to(at::kFloat);
  const at::Tensor others = is_joint.sum(1).index_select(0, joints) - 1;
  const at::Tensor partners =
      (is_joint.mm(features).index_select(0, joints) - features) / others.clamp_min(1).unsqueeze(1);
  const at::Tensor odds = logits_of(features, features).exp_();
  const at::Tensor nearest = odds.detach().clone().fill_diagonal_(0).argmax(1);
  return {weighted_mean(odds.sum(1).log() - (features * partners).sum(1) / temperature, others.sign()),
          weighted_mean(joints.take(nearest) == joints, others.sign())};
}

}  // namespace unseen::multimodal
