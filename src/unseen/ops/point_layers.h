#pragma once

#include "unseen/ops/channel_norm.h"
#include "unseen/ops/linear.h"

/// The layers of networks for point clouds. Unless a batch norm is being trained, it is folded into the weights.
namespace unseen::ops {

/// A linear layer over the last axis, and a batch norm over all the others.
class NormedLinear {
 public:
  NormedLinear(Affine affine, BatchNorm norm);

  /// `dropped` is the rate of a dropout between the two, for [batch, width].
  at::Tensor operator()(const at::Tensor& x, Activation activation = Activation::none, double dropped = 0) const;

  /// The maximum of that over the points of each set: [sets, points, width] in, [sets, width] out.
  at::Tensor max_over(const at::Tensor& x) const;

 private:
  Affine affine_;
  Linear plain_;
  BatchNorm norm_;
  Packed<std::vector<Linear>> folded_;
};

/// For each point i, the maximum over its neighbours j of norm(W [x_j - x_i, x_i]) (Wang et al. 2019). That is a term
/// of j plus a term of i, so the products are taken once for each point, and no tensor of edges is made.
class EdgeConv {
 public:
  EdgeConv(at::Tensor weight, BatchNorm norm);

  /// [batch, points, width] in and out.
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& neighbours) const;

 private:
  at::Tensor weight_;
  BatchNorm norm_;
  Packed<std::vector<Linear>> folded_;
};

}  // namespace unseen::ops
