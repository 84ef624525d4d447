// PVT: Wang et al. 2021, "Pyramid Vision Transformer", arXiv:2102.12122. Every block is a layer, then the final norm.
#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/models/blocks.h"
#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/models/watched.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {
namespace pvt_parts {

struct StageShape {
  int64_t width = 0;
  int64_t heads = 0;
  int64_t reduction = 1;  ///< Keys and values come from patches of this many tokens a side.
  int64_t height = 0;
  double epsilon = 0;
  bool qkv_bias = true;
};

Stages::Step load_attention(const Weights& block, const StageShape& shape, double drop_rate) {
  const Weights w = block / "attention.self";
  const int64_t width = shape.width;
  Stages::Step reduce = std::identity();
  if (shape.reduction > 1) {
    reduce = [conv = ops::Conv((w / "sequence_reduction").affine({width, width, shape.reduction, shape.reduction}),
                               {shape.reduction}),
              norm = (w / "layer_norm").layer_norm(width, shape.epsilon), height = shape.height](const at::Tensor& x) {
      return norm(ops::as_positions(conv(ops::as_map(x, height))));
    };
  }
  return [norm = (block / "layer_norm_1").layer_norm(width, shape.epsilon),
          query = (w / "query").linear(width, width, shape.qkv_bias),
          key_value = load_joined(w, {"key", "value"}, width, width, shape.qkv_bias),
          project = (block / "attention.output.dense").linear(width, width).dropped_at(drop_rate), reduce,
          heads = shape.heads](const at::Tensor& x) {
    const at::Tensor normed = watched(norm(x));
    const std::vector<at::Tensor> parts = key_value(reduce(normed)).chunk(2, -1);
    return project(ops::attention(query(normed), parts[0], parts[1], {heads}), /*residual=*/x);
  };
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  const int64_t stages = config.count("num_encoder_blocks", 4);
  const Indices widths = config.counts("hidden_sizes", {64, 128, 320, 512}, stages);
  const Indices depths = config.counts("depths", {2, 2, 2, 2}, stages);
  const Indices heads = config.counts("num_attention_heads", {1, 2, 5, 8}, stages);
  const Indices reductions = config.counts("sequence_reduction_ratios", {8, 4, 2, 1}, stages);
  const std::vector<double> ratios = config.per_stage<double>("mlp_ratios", stages, {8, 8, 4, 4});
  // transformers really does take the kernel from `strides` and the stride from `patch_sizes`.
  const Indices kernels = config.counts("strides", {4, 2, 2, 2}, stages);
  const Indices strides = config.counts("patch_sizes", {4, 2, 2, 2}, stages);
  const double epsilon = config.get("layer_norm_eps", 1e-6);

  Stages net;
  DropRates drop_rates(config, depths);
  Size grid = input;
  for (int64_t s = 0; s < stages; ++s) {
    const int64_t width = widths[s];
    const int64_t class_tokens = s + 1 == stages ? 1 : 0;
    if (s > 0) net.add([height = grid.height](const at::Tensor& x) { return ops::as_map(x, height); });
    net.set_layout(Layout::tokens, class_tokens);
    const Weights patches = weights / "encoder.patch_embeddings" / s;
    const ops::Conv conv((patches / "projection").affine({width, s == 0 ? 3 : widths[s - 1], kernels[s], kernels[s]}),
                         {strides[s]});
    grid = {conv.output_size(grid.height), conv.output_size(grid.width)};
    net.add(
        [conv, norm = (patches / "layer_norm").layer_norm(width, epsilon),
         token = class_tokens > 0 ? patches.get("cls_token", {1, 1, width}) : at::Tensor(),
         positions = patches.get("position_embeddings", {1, class_tokens + grid.area(), width})](const at::Tensor& x) {
          const at::Tensor tokens = norm(ops::as_positions(conv(x)));
          return positions + (token.defined() ? at::cat({token.expand({x.size(0), -1, -1}), tokens}, 1) : tokens);
        });
    for (int64_t i = 0; i < depths[s]; ++i) {
      const Weights w = weights / "encoder.block" / s / i;
      const double drop_rate = drop_rates.next();
      const int64_t hidden = scaled(width, ratios[s]);
      net.add(load_attention(w, {width, heads[s], reductions[s], grid.height, epsilon, config.get("qkv_bias", true)},
                             drop_rate));
      net.add(FeedForward{(w / "layer_norm_2").layer_norm(width, epsilon), (w / "mlp.dense1").linear(width, hidden),
                          (w / "mlp.dense2").linear(hidden, width).dropped_at(drop_rate),
                          config.activation("hidden_act", "gelu")});
      net.end_layer(sformat("stage {}, block {}", s + 1, i + 1));
    }
  }
  net.add([norm = (weights / "encoder.layer_norm").layer_norm(widths[stages - 1], epsilon)](const at::Tensor& x) {
    const ops::PrecisionScope exact(ops::Precision::fp32);
    return norm(x);
  });
  net.end_layer("after the final norm");
  return net.finish([](const at::Tensor& x) { return x.select(1, 0); }, "the class token after the final norm", input);
}

/// The last stage, whichever it is, gains a class token, so only that stage can be cut.
bool cut(ParsedJson& config, CutPoint point) {
  const Indices depths = config.value("depths", Indices());
  if (depths.empty()) return false;
  const int64_t blocks = point.layer + 1 - std::accumulate(depths.begin(), depths.end() - 1, int64_t{0});
  config["depths"].back() = blocks;
  return blocks > 0 && blocks <= depths.back();
}

}  // namespace pvt_parts
}  // namespace

Architecture pvt() {
  using namespace pvt_parts;
  return {
      "transformers", {"pvt"}, "PVT", "Pvt", "Zetatech/pvt-tiny-224", load, {.final_norm = "encoder.layer_norm"}, cut};
}

}  // namespace unseen
