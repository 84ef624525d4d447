#include "unseen/models/clouds/network.h"

#include <ATen/ops/leaky_relu.h>

#include "unseen/ops/cost.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"

namespace unseen::clouds {
namespace {

class CloudBackbone final : public Backbone {
 public:
  CloudBackbone(Network network, Size input) : network_(std::move(network)) {
    const c10::NoGradGuard unrecorded;
    Taps taps;
    taps.want(embedding_name, {});
    Trail trail(taps, &layers_);
    const int64_t start = ops::multiply_adds;
    trail.ends_at(network_(ops::as_positions(noise_inputs(1, 3, input)).contiguous(), trail), "the last hidden layer");
    layers_.back().name = embedding_name;
    for (LayerInfo& layer : layers_) layer.cost -= start;
  }

  std::vector<LayerInfo> layers() const override { return layers_; }

  at::Tensor forward(const at::Tensor& pixels, Taps& taps) const override {
    Trail trail(taps, nullptr);
    return network_(ops::as_positions(pixels).contiguous(), trail);
  }

 private:
  Network network_;
  std::vector<LayerInfo> layers_;
};

}  // namespace

bool Trail::ends_at(const at::Tensor& x, const std::string& description) {
  const std::string name = layer_name(layers_++);
  const bool is_pooled = x.dim() == 2;
  if (found_ != nullptr)
    found_->push_back({name, description, is_pooled ? Layout::vector : Layout::map, x.size(-1), ops::multiply_adds});
  taps_.offer(name, is_pooled ? x : ops::as_map(x, x.size(1)));
  return taps_.done();
}

std::unique_ptr<Backbone> backbone_of(Network network, Size input) {
  return std::make_unique<CloudBackbone>(std::move(network), input);
}

ops::NormedLinear normed(const Weights& weights, const std::string& name, at::IntArrayRef shape,
                         const std::string& norm, bool has_bias) {
  return {(weights / name).affine(shape, has_bias), (weights / norm).batch_norm(shape[0])};
}

at::Tensor leaky(at::Tensor x) { return x.requires_grad() ? at::leaky_relu(x, 0.2) : at::leaky_relu_(x, 0.2); }

HiddenLayers::HiddenLayers(const Config& config, const Weights& weights, int64_t width)
    : first(normed(weights, "linear1", {512, width}, "bn6", /*has_bias=*/false)),
      second(normed(weights, "linear2", {256, 512}, "bn7")),
      dropped(config.get("dropout", 0.5)) {}

at::Tensor HiddenLayers::operator()(const at::Tensor& pooled, Trail& trail) const {
  const at::Tensor hidden = leaky(first(pooled));
  if (trail.ends_at(hidden, "the first hidden layer")) return {};
  return ops::dropout(leaky(second(ops::dropout(hidden, dropped))), dropped);
}

Architecture architecture(const std::string& title, decltype(Architecture::load) load, const std::string& head,
                          int64_t neighbours, int64_t fewest_points) {
  return {.library = own_library,
          .types = {folded(title)},
          .title = title,
          .example = folded(title),
          .load = load,
          .storage = {.head = head},
          .cloud_recipe = {.input = {1024, 1}, .fewest_points = fewest_points, .neighbours = neighbours}};
}

}  // namespace unseen::clouds
