#pragma once

#include "unseen/models/architecture.h"
#include "unseen/ops/point_layers.h"
#include "unseen/ops/points.h"

/// What the networks for point clouds share. Their keys are those of their authors' checkpoints.
namespace unseen::clouds {

/// Hands a network's layers to the taps, as `layer.0`, `layer.1`, ...
class Trail {
 public:
  /// `found`, unless null, gets a description of each.
  Trail(Taps& taps, std::vector<LayerInfo>* found) : taps_(taps), found_(found) {}

  /// `x` is [batch, points, width] or [batch, width]. True if no later layer is wanted.
  bool ends_at(const at::Tensor& x, const std::string& description);
  Taps& taps() const { return taps_; }

 private:
  Taps& taps_;
  std::vector<LayerInfo>* found_;
  int64_t layers_ = 0;
};

/// From [batch, points, 3] to the embedding; or to nothing, where the trail ends.
using Network = std::function<at::Tensor(const at::Tensor& points, Trail& trail)>;

std::unique_ptr<Backbone> backbone_of(Network network, Size input);

/// The layer under `name`, whose weight has that shape, with the batch norm under `norm`.
ops::NormedLinear normed(const Weights& weights, const std::string& name, at::IntArrayRef shape,
                         const std::string& norm, bool has_bias = true);

/// A leaky ReLU of slope 0.2, which may write over `x`.
at::Tensor leaky(at::Tensor x);

/// The two hidden layers that end DGCNN and RPC.
struct HiddenLayers {
  HiddenLayers(const Config& config, const Weights& weights, int64_t width);
  at::Tensor operator()(const at::Tensor& pooled, Trail& trail) const;

  ops::NormedLinear first;
  ops::NormedLinear second;
  double dropped;
};

/// `head` is the key of the last linear layer. `neighbours` is 0 if it has no graph.
Architecture architecture(const std::string& title, decltype(Architecture::load) load, const std::string& head,
                          int64_t neighbours, int64_t fewest_points = 1);

}  // namespace unseen::clouds
