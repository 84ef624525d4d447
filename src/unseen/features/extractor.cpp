#include "unseen/features/extractor.h"

#include <ATen/ops/cat.h>

#include <mutex>

#include "unseen/core/device.h"

namespace unseen {

std::vector<at::Tensor> Extractor::operator()(const at::Tensor& pixels, const Arithmetic& arithmetic) const {
  std::vector<at::Tensor> vectors(outputs.size());
  Taps taps;
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].tap(taps, vectors[i], pixels.device());
  const ops::PrecisionScope precision(arithmetic.precision);
  const ops::Int8Scope int8(arithmetic.int8, model->info().cost * pixels.size(0));
  if (pixels.is_cpu()) {
    model->forward(pixels, taps);
    return vectors;
  }
  at::Tensor all;
  {
    // Queueing one batch at a time lets each reuse the memory of the last. Nothing here waits for the GPU.
    static std::mutex queue;
    const std::scoped_lock lock(queue);
    model->forward(pixels, taps);
    all = at::cat(vectors, 1);
  }
  Indices widths;
  for (const at::Tensor& vector : vectors) widths.push_back(vector.size(1));
  return all.cpu().split_with_sizes(widths, 1);
}

Extractor with_usual_outputs(Extractor extract) {
  const ModelInfo& model = extract.model->info();
  Strings keys;
  int64_t deepest = 0;
  for (const PooledLayer& output : extract.outputs) {
    if (keys.emplace_back(output.key()) != PooledLayer(output.info(), "auto").key()) return extract;
    deepest = std::max(deepest, output.info().cost);
  }
  if (deepest < model.cost) return extract;
  std::vector<PooledLayer> usual = pooled_layers(model, {});
  if (!model.classes.empty()) usual.push_back(logits_of(model));
  std::ranges::copy_if(usual, std::back_inserter(extract.outputs),
                       [&](const PooledLayer& output) { return !contains(keys, output.key()); });
  return extract;
}

}  // namespace unseen
