#include "unseen/features/pooling.h"

#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {

constexpr int64_t gram_powers = 5;

/// Each channel's mean over the positions, and then each one's unbiased variance.
at::Tensor style_of(const at::Tensor& positions) {
  const at::Tensor mean = ops::mean_positions(positions);
  const auto count = static_cast<double>(positions.size(1));
  const at::Tensor spread = ops::mean_positions((positions - mean.unsqueeze(1)).square_());
  return at::cat({mean, spread * (count / std::max(count - 1, 1.0))}, 1);
}

/// For each power q, the signed q-th roots of the row sums of F^q (F^q)', without that matrix (Sastry and Oore 2020).
at::Tensor gram_sums(const at::Tensor& positions) {
  const at::Tensor plain = positions.to(at::kDouble);
  at::Tensor raised = plain;
  std::vector<at::Tensor> sums;
  for (int64_t power = 1; power <= gram_powers; ++power) {
    if (power > 1) raised = raised * plain;
    const at::Tensor sum = raised.sum(2).unsqueeze(1).bmm(raised).squeeze(1);
    sums.push_back(sum.sign() * sum.abs().pow(1.0 / static_cast<double>(power)));
  }
  return at::cat(sums, 1);
}

}  // namespace

at::Tensor positions_of(const at::Tensor& output, const LayerInfo& layer) {
  return layer.layout == Layout::map ? ops::as_positions(output) : output.slice(1, layer.special_tokens);
}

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
    : layer_(std::move(layer)),
      source_(layer_.name),
      pool_(pool),
      takes_first_(pool == "auto" ? layer_.special_tokens > 0 : pool == "cls" || pool == "first") {
  if (pool == "style" || pool == "gram") {
    layer_.name += ":" + pool;
    layer_.width *= pool == "style" ? 2 : gram_powers;
  }
  if (pool == "cls" && layer_.layout != Layout::vector && layer_.special_tokens == 0) {
    throw Error("--pool cls", sformat("this model has no class token at {}", layer_.name), "use --pool auto or mean");
  }
}

std::string PooledLayer::method() const {
  if (layer_.layout == Layout::vector || layer_.name != source_) return "";
  if (takes_first_) return layer_.special_tokens > 0 ? "class token" : "top-left position";
  return layer_.layout == Layout::tokens ? "mean of the patches" : "mean over positions";
}

at::Tensor PooledLayer::operator()(const at::Tensor& output) const {
  if (layer_.layout == Layout::vector) return output;
  if (takes_first_) return (layer_.layout == Layout::map ? ops::as_positions(output) : output).select(1, 0);
  const at::Tensor positions = positions_of(output, layer_);
  return pool_ == "style"  ? style_of(positions)
         : pool_ == "gram" ? gram_sums(positions)
                           : ops::mean_positions(positions);
}

void PooledLayer::tap(Taps& taps, at::Tensor& pooled, c10::Device device) const {
  const auto receive = [this, &pooled, device](const at::Tensor& x) {
    pooled = (*this)(x).to(device, at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  };
  taps.want(source_, receive, takes_first_);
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
