#include "unseen/features/pooling.h"

#include "unseen/core/format.h"
#include "unseen/ops/pool.h"

namespace unseen {

void PoolOptions::describe(Fields& fields) {
  fields
      .add("pool", &pool, "Class token, mean of the patches, or first position; auto is cls if there is one, else mean")
      .one_of({"auto", "cls", "mean", "first"});
  fields.add("blocks", &blocks, "Every block of a staged network, not only each stage");
}

void PoolOptions::describe_with_names(Fields& fields) {
  fields.add("layers", &layers, "Only these layers; for a torch module, any names from named_modules()");
  describe(fields);
}

PooledLayer::PooledLayer(LayerInfo layer, const std::string& pool)
    : layer_(std::move(layer)), pool_(pool), takes_first_(pool == "auto" ? layer_.special_tokens > 0 : pool != "mean") {
  if (pool == "cls" && layer_.layout != Layout::vector && layer_.special_tokens == 0) {
    throw Error("--pool cls", sformat("this model has no class token at {}", layer_.name), "use --pool auto or mean");
  }
}

std::string PooledLayer::method() const {
  if (layer_.layout == Layout::vector) return "";
  if (takes_first_) return layer_.special_tokens > 0 ? "class token" : "top-left position";
  return layer_.layout == Layout::tokens ? "mean of the patches" : "mean over positions";
}

void PooledLayer::tap(Taps& taps, at::Tensor& pooled, c10::Device device) const {
  const auto receive = [this, &pooled, device](const at::Tensor& x) {
    at::Tensor vectors = x;
    if (layer_.layout != Layout::vector) {
      const at::Tensor positions = layer_.layout == Layout::map ? ops::as_positions(x) : x;
      vectors = takes_first_ ? positions.select(1, 0) : ops::mean_positions(positions.slice(1, layer_.special_tokens));
    }
    pooled = vectors.to(device, at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  };
  taps.want(layer_.name, receive, takes_first_);
}

std::vector<PooledLayer> pooled_layers(const ModelInfo& model, const PoolOptions& options) {
  std::vector<PooledLayer> layers;
  for (const std::string& name : options.layers) model.layer(name, "--layers");
  for (const LayerInfo& layer : model.layers) {
    const bool is_usual = !layer.is_minor && (options.blocks || !layer.is_inner);
    if (options.layers.empty() ? is_usual : contains(options.layers, layer.name))
      layers.emplace_back(layer, options.pool);
  }
  return layers;
}

PooledLayer logits_of(const ModelInfo& model) {
  return {{.name = logits_name, .width = std::ssize(model.classes), .cost = model.cost}, "auto"};
}

}  // namespace unseen
