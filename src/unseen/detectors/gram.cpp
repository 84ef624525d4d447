// Sastry and Oore 2020, on the outputs of the model's named layers rather than of each convolution.

#include <ATen/ops/where.h>

#include "unseen/detectors/detector.h"
#include "unseen/detectors/network.h"

namespace unseen::ood {
namespace {
namespace gram_parts {

/// How far one layer's sums lie outside the range of the predicted class.
at::Tensor deviation(const Rows& rows, const State& state, const std::string& layer) {
  const at::Tensor sums = rows.column(layer + ":gram").to(at::kDouble);
  const at::Tensor classes = rows.z.argmax(1);
  const at::Tensor low = state.at(layer + "/low").index_select(0, classes).to(at::kDouble);
  const at::Tensor high = state.at(layer + "/high").index_select(0, classes).to(at::kDouble);
  return ((low - sums).relu() / (low + 1e-6).abs() + (sums - high).relu() / (high + 1e-6).abs()).nan_to_num(0).sum(1);
}

State fit(const Fitting& fitting) {
  const int64_t classes = fitting.lens.head.size();
  const at::Tensor counts = to_tensor(fitting.train.set.labels).bincount({}, classes);
  fitting.note_empty(counts, "gram takes the range of all classes for those with no training image");
  State state;
  for (const LayerInfo& layer : spatial_layers(fitting.lens)) {
    const Reader sums = {fitting.train.set, fitting.lens, layer.name + ":gram", /*with_logits=*/false};
    const at::Tensor low = at::empty({classes, sums.width()}, at::kFloat).fill_(HUGE_VALF);
    const at::Tensor high = -low;
    sums.for_each([&](const Rows& rows) {
      const at::Tensor places = rows.labels().unsqueeze(1).expand_as(rows.h);
      low.scatter_reduce_(0, places, rows.h, "amin");
      high.scatter_reduce_(0, places, rows.h, "amax");
    });
    state[layer.name + "/low"] = at::where(counts.unsqueeze(1) > 0, low, low.amin(0));
    state[layer.name + "/high"] = at::where(counts.unsqueeze(1) > 0, high, high.amax(0));
    const at::Tensor usual =
        fitting.validation
            .map(fitting.runtime, "", [&](const Rows& rows) { return deviation(rows, state, layer.name); })
            .mean(0, /*keepdim=*/true);
    state[layer.name + "/usual"] = usual.masked_fill(usual == 0, 1);
  }
  return state;
}

Scorer scorer(const State& state, const Lens& lens) {
  return [state, layers = spatial_layers(lens)](const Rows& rows, const Settings& /*settings*/) {
    at::Tensor total = rows.z.new_zeros({rows.z.size(0)});
    for (const LayerInfo& layer : layers) total += deviation(rows, state, layer.name) / state.at(layer.name + "/usual");
    return (total / rows.z.softmax(1).amax(1)).unsqueeze(1);
  };
}

}  // namespace gram_parts
}  // namespace

Detector gram() {
  using namespace gram_parts;
  return {"gram",
          "how far each layer's Gram matrices leave the predicted class's range",
          "arXiv:1912.12510",
          {.logits = true, .labels = true, .validation = true, .gram = true},
          nullptr,
          fit,
          scorer};
}

}  // namespace unseen::ood
