#include "unseen/detectors/trained/outputs.h"

#include <c10/core/GradMode.h>

namespace unseen::ood {

std::vector<at::Tensor> vectors_of(const Lens& lens, const at::Tensor& pixels, const std::vector<PooledLayer>& layers) {
  std::vector<at::Tensor> vectors(layers.size());
  Taps taps;
  for (size_t i = 0; i < layers.size(); ++i) layers[i].tap(taps, vectors[i], device_of(lens));
  lens.model->forward(pixels, taps);
  return vectors;
}

at::Tensor embed(const Lens& lens, const at::Tensor& pixels) {
  return vectors_of(lens, pixels, {{lens.model->info().layer(embedding_name, ""), "auto"}}).front();
}

std::vector<LayerInfo> quarters(const Lens& lens) {
  const std::vector<LayerInfo> all = spatial_layers(lens);
  std::set<int64_t> places;
  for (int64_t quarter = 1; quarter <= 4; ++quarter) places.insert((quarter * (std::ssize(all) - 1) + 3) / 4);
  return gathered(all, Indices(places.begin(), places.end()));
}

Size grid_of(const Lens& lens, const LayerInfo& layer) {
  const c10::NoGradGuard unrecorded;
  const at::Tensor map =
      maps_of(lens, noise_inputs(1, 3, lens.model->info().recipe.input), {layer}, device_of(lens)).front();
  return {map.size(2), map.size(3)};
}

}  // namespace unseen::ood
