#include "unseen/detectors/network.h"

#include "unseen/core/format.h"
#include "unseen/features/pooling.h"
#include "unseen/ops/pool.h"

namespace unseen::ood {
namespace {

PooledLayer pooling_of(const Lens& lens, const std::string& layer) {
  return {lens.model->info().layer(layer, ""), lens.pool};
}

at::Tensor map_of(const at::Tensor& output, const LayerInfo& layer, Size input, c10::Device device) {
  const at::Tensor positions = positions_of(output, layer).to(device, at::kFloat, false, /*copy=*/true);
  const int64_t count = positions.size(1);
  const int64_t down =
      layer.layout == Layout::map ? output.size(2) : std::lround(std::sqrt(1.0 * count * input.height / input.width));
  if (count % down != 0)
    throw Error("--layers", sformat("the tokens of {} do not tile the image", layer.name), "name other layers");
  return ops::as_map(positions, down);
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

std::vector<at::Tensor> maps_of(const Lens& lens, const at::Tensor& pixels, const std::vector<LayerInfo>& layers,
                                c10::Device device, Taps taps) {
  std::vector<at::Tensor> maps(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    taps.want(layers[i].name,
              [&, i](const at::Tensor& x) { maps[i] = map_of(x, layers[i], lens.model->info().recipe.input, device); });
  }
  lens.model->forward(pixels, taps);
  return maps;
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
