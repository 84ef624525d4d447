#include "unseen/models/pyramid.h"

#include "unseen/ops/pool.h"

namespace unseen {

std::vector<at::Tensor> pyramid(const NativeModel& model, const at::Tensor& pixels) {
  std::vector<at::Tensor> maps;
  const auto keep = [&](const at::Tensor& map) {
    if (4 * map.size(2) > pixels.size(2)) return;
    if (!maps.empty() && maps.back().size(2) == map.size(2)) maps.pop_back();
    maps.push_back(c10::GradMode::is_enabled() ? map : map.clone());
  };
  Taps taps;
  if (model.info().architecture == timm_hrnet().title) {
    for (int64_t i = 0; i < branch_count; ++i) taps.want(branch_name(i), keep);
  } else {
    for (const LayerInfo& layer : model.info().layers) {
      if (layer.is_inner || layer.layout == Layout::vector) continue;
      taps.want(layer.name, [&](const at::Tensor& x) {
        if (layer.layout == Layout::map) return keep(x);
        const at::Tensor patches = x.slice(1, layer.special_tokens);
        keep(ops::as_map(patches, std::llround(std::sqrt(patches.size(1)))));
      });
    }
  }
  model.forward(pixels, taps);
  return maps;
}

}  // namespace unseen
