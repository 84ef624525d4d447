// PointNet: Qi et al. 2017, arXiv:1612.00593, with both of its learned transforms.
#include <ATen/ops/eye.h>

#include "unseen/models/clouds/network.h"

namespace unseen::clouds {
namespace {

using ops::Activation::relu;

/// Predicts a matrix from a whole cloud, for its points to be multiplied by.
struct Transform {
  Transform(const Weights& w, int64_t width)
      : on_points{normed(w, "conv1", {64, width, 1}, "bn1"), normed(w, "conv2", {128, 64, 1}, "bn2"),
                  normed(w, "conv3", {1024, 128, 1}, "bn3")},
        first(normed(w, "fc1", {512, 1024}, "bn4")),
        second(normed(w, "fc2", {256, 512}, "bn5")),
        last((w / "fc3").linear(256, width * width)) {
    if (w.is_new()) w.get("fc3.weight", {width * width, 256}).zero_();  // It starts as the identity, as in the paper.
  }

  at::Tensor operator()(const at::Tensor& x) const {
    const int64_t width = x.size(2);
    const at::Tensor pooled = on_points[2].max_over(on_points[1](on_points[0](x, relu), relu)).relu();
    return last(second(first(pooled, relu), relu)).view({-1, width, width}) + at::eye(width, x.options());
  }

  std::vector<ops::NormedLinear> on_points;
  ops::NormedLinear first;
  ops::NormedLinear second;
  ops::Linear last;
};

struct PointNet {
  PointNet(const Config& config, const Weights& w)
      : of_points(w / "feat.stn", 3),
        of_features(w / "feat.fstn", 64),
        conv1(normed(w / "feat", "conv1", {64, 3, 1}, "bn1")),
        conv2(normed(w / "feat", "conv2", {128, 64, 1}, "bn2")),
        conv3(normed(w / "feat", "conv3", {1024, 128, 1}, "bn3")),
        first(normed(w, "fc1", {512, 1024}, "bn1")),
        second(normed(w, "fc2", {256, 512}, "bn2")),
        dropped(config.get("dropout", 0.3)) {}

  at::Tensor operator()(const at::Tensor& points, Trail& trail) const {
    at::Tensor x = conv1(ops::products(points, of_points(points).mT()), relu);
    if (trail.ends_at(x, "each point, once aligned")) return {};
    const at::Tensor matrix = of_features(x);
    if (trail.taps().wants(penalty_name)) {  // For being far from a rotation.
      const at::Tensor gap = ops::products(matrix, matrix) - at::eye(matrix.size(1), x.options());
      trail.taps().offer(penalty_name, 0.001 * gap.flatten(1).norm(2, 1).mean());
    }
    x = conv2(ops::products(x, matrix.mT()), relu);
    if (trail.ends_at(x, "each point, after the second transform")) return {};
    x = conv3.max_over(x);
    if (trail.ends_at(x, "the maximum over the points")) return {};
    x = first(x, relu);
    if (trail.ends_at(x, "the first hidden layer")) return {};
    return second(x, relu, dropped);
  }

  Transform of_points;
  Transform of_features;
  ops::NormedLinear conv1;
  ops::NormedLinear conv2;
  ops::NormedLinear conv3;
  ops::NormedLinear first;
  ops::NormedLinear second;
  double dropped;
};

std::unique_ptr<Backbone> load_pointnet(const Config& config, const Weights& weights, Size input) {
  return backbone_of(PointNet(config, weights), input);
}

}  // namespace
}  // namespace unseen::clouds

unseen::Architecture unseen::pointnet() { return clouds::architecture("PointNet", clouds::load_pointnet, "fc3", 0); }
