#include "unseen/models/multimodal/graph_encoder.h"

#include <ATen/ops/eye.h>
#include <ATen/ops/linear.h>

#include "unseen/data/frames/keypoints.h"
#include "unseen/ops/pool.h"

namespace unseen::multimodal {

constexpr int64_t residual_blocks = 4;

GraphEncoder::GraphEncoder(const Weights& weights, int64_t width) : is_edge_(at::eye(joint_count, at::kBool)) {
  for (int64_t joint = 0; joint < joint_count; ++joint)
    is_edge_[joint][parent_joints[joint]] = is_edge_[parent_joints[joint]][joint] = true;
  for (int64_t i = 0, last = 2 * residual_blocks + 1; i <= last; ++i) {
    const Weights own = weights / i;
    const int64_t inputs = i == 0 ? 2 : width;
    Layer& layer = layers_.emplace_back(own.get("weight", {2 * width, inputs}), own.get("bias", width),
                                        own.get("scores", is_edge_.sum().item<int64_t>()));
    layer.weight.mul_(std::sqrt(12.0 * inputs / (inputs + width)));  // Xavier's reach, with a gain of the root of 2.
    if (i < last) layer.norm = (own / "norm").batch_norm(width);
  }
}

at::Tensor GraphEncoder::operator()(const at::Tensor& points) const {
  const ops::PrecisionScope exact(ops::Precision::fp32);
  const at::Tensor is_edge = is_edge_.to(points.device());
  const auto apply = [&](const Layer& layer, const at::Tensor& x) {
    const at::Tensor shares =
        points.new_full(is_edge.sizes(), -INFINITY).masked_scatter(is_edge, layer.scores).softmax(1);
    const std::vector<at::Tensor> halves = at::linear(x, layer.weight).chunk(2, 2);
    const at::Tensor own = shares.diagonal();
    const at::Tensor y =
        own.unsqueeze(1) * halves[0] + (shares - own.diag()).expand({x.size(0), -1, -1}).bmm(halves[1]) + layer.bias;
    return layer.norm ? ops::as_positions((*layer.norm)(ops::as_map(y, joint_count), ops::Activation::relu, {})) : y;
  };
  at::Tensor x = apply(layers_.front(), points);
  for (int64_t block = 0; block < residual_blocks; ++block)
    x = x + apply(layers_[2 * block + 2], apply(layers_[2 * block + 1], x));
  return apply(layers_.back(), x);
}

}  // namespace unseen::multimodal
