#include "unseen/ops/point_layers.h"

#include "unseen/ops/points.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"

namespace unseen::ops {
namespace {

/// The layer for the neighbour's term, and that for the point's own.
std::vector<Linear> terms_of(const Affine& edges) {
  const std::vector<at::Tensor> halves = edges.weight.flatten(1).chunk(2, 1);
  return {Linear({{halves[0].contiguous()}}), Linear({{halves[1] - halves[0], edges.bias}})};
}

}  // namespace

NormedLinear::NormedLinear(Affine affine, BatchNorm norm)
    : affine_(std::move(affine)), plain_({affine_}), norm_(std::move(norm)), folded_(norm_.tensors_with(affine_)) {}

at::Tensor NormedLinear::operator()(const at::Tensor& x, Activation activation, double dropped) const {
  if (!norm_.learns())
    return folded_.get([&] { return std::vector{Linear({norm_.folded_into(affine_)})}; }).front()(x, activation);
  const at::Tensor y = dropout(plain_(x), dropped);
  return as_grid(norm_(as_map(y.view({x.size(0), -1, 1, y.size(-1)})), activation, {})).reshape(y.sizes());
}

at::Tensor NormedLinear::max_over(const at::Tensor& x) const {
  const at::Tensor weight = affine_.weight.flatten(1);
  if (weight.size(1) >= weight.size(0)) return max_points((*this)(x));
  // The batch's statistics follow from those of the narrower input, so the norm can be folded even while it learns.
  BatchNorm norm = norm_;
  if (norm_.learns()) {
    const at::Tensor moments = TrainingScope::current()->place.mean(raw_moments(x));
    const at::Tensor mean = moments[-1];
    norm.mean = affine_.bias.defined() ? affine_.bias.addmv(weight, mean) : weight.mv(mean);
    norm.variance = (weight.mm(moments.slice(0, 0, -1) - mean.outer(mean)) * weight).sum(1).clamp_min(0);
    norm_.remember(norm.mean, norm.variance, x.size(0) * x.size(1));
  }
  const Affine all = norm.folded_into({weight, affine_.bias});
  return max_of_products(x, all.weight) + all.bias;
}

EdgeConv::EdgeConv(at::Tensor weight, BatchNorm norm)
    : weight_(std::move(weight)), norm_(std::move(norm)), folded_(norm_.tensors_with({weight_})) {}

at::Tensor EdgeConv::operator()(const at::Tensor& x, const at::Tensor& neighbours) const {
  if (!norm_.learns()) {
    const std::vector<Linear> terms = folded_.get([&] { return terms_of(norm_.folded_into({weight_})); });
    return terms[1](x, gather_max(terms[0](x), neighbours));
  }
  // The moments of theirs_j + own_i over the edges follow from sums over the points.
  const auto count = static_cast<double>(neighbours.size(2));
  const at::Tensor edges = neighbours.flatten(1);
  const at::Tensor uses =
      x.new_zeros({x.size(0), x.size(1)}).scatter_add_(1, edges, x.new_ones(edges.sizes())).unsqueeze(2) / count;
  const auto overall = [&](const at::Tensor& values) {
    return TrainingScope::current()->place.mean(values.mean(Indices{0, 1}));
  };
  const std::vector<Linear> terms = terms_of({weight_});
  at::Tensor theirs = terms[0](x);
  at::Tensor own = terms[1](x);
  const at::Tensor their_mean = overall(theirs * uses);
  const at::Tensor own_mean = overall(own);
  theirs = theirs - their_mean;
  own = own - own_mean;
  const at::Tensor variance =
      (overall(theirs * theirs * uses) + overall(own * own.add(gather_sum(theirs, neighbours), 2 / count)))
          .clamp_min(0);
  norm_.remember(their_mean + own_mean, variance, neighbours.numel());
  const at::Tensor gain = norm_.weight * (variance + norm_.epsilon).rsqrt();
  return gather_max(theirs * gain, neighbours).addcmul(own, gain) + norm_.bias;
}

}  // namespace unseen::ops
