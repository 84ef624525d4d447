#include "unseen/detectors/network.h"

#include "unseen/features/pooling.h"

namespace unseen::ood {
namespace {

PooledLayer pooling_of(const Lens& lens, const std::string& layer) {
  return {lens.model->info().layer(layer, ""), lens.pool};
}

}  // namespace

at::Tensor pooled(const Lens& lens, const std::string& layer, const at::Tensor& output) {
  return pooling_of(lens, layer)(output).to(at::kCPU, at::kFloat);
}

at::Tensor features_of(const Lens& lens, const at::Tensor& pixels, const std::string& layer, Taps taps) {
  const PooledLayer pooling = pooling_of(lens, layer);
  at::Tensor features;
  pooling.tap(taps, features, at::kCPU);
  lens.model->forward(pixels, taps);
  return features;
}

at::Tensor sign_of(const at::Tensor& gradient) { return (gradient >= 0).to(at::kFloat) * 2 - 1; }

at::Tensor stepped(const Lens& lens, const at::Tensor& pixels, const at::Tensor& gradient, double size) {
  const std::array<double, 3>& deviation = lens.model->info().recipe.deviation;
  const at::Tensor step = sign_of(gradient);
  for (int64_t channel = 0; channel < step.size(1); ++channel)
    step.select(1, channel).mul_(size / deviation[channel % 3]);
  return pixels + step;
}

std::vector<LayerInfo> spatial_layers(const Lens& lens) {
  std::vector<LayerInfo> layers;
  for (const std::string& name : lens.layers) {
    const LayerInfo& layer = lens.model->info().layer(name, "");
    if (layer.layout != Layout::vector) layers.push_back(layer);
  }
  return layers;
}

}  // namespace unseen::ood
