// CvT: Wu et al. 2021, "Introducing Convolutions to Vision Transformers", arXiv:2103.15808.
#include <ATen/ops/cat.h>

#include <cmath>

#include "unseen/models/blocks.h"
#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/models/watched.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {
namespace cvt_parts {

constexpr double epsilon = 1e-5;  // transformers ignores the config's.

struct StageShape {
  int64_t width = 0;
  int64_t heads = 0;
  int64_t kernel = 0;
  ops::ConvGeometry query;
  ops::ConvGeometry key_value;
  bool qkv_bias = true;
  int64_t class_tokens = 0;
  int64_t height = 0;
};

/// A depthwise convolution over the patches, which the class token passes by, and then a linear layer.
Stages::Step load_projection(const Weights& w, const std::string& name, const StageShape& shape,
                             ops::ConvGeometry geometry) {
  const Weights mix = w / ("convolution_projection_" + name) / "convolution_projection";
  geometry.groups = shape.width;
  return
      [conv = ops::Conv((mix / "convolution").affine({shape.width, 1, shape.kernel, shape.kernel}, /*has_bias=*/false),
                        geometry, (mix / "normalization").batch_norm(shape.width)),
       linear = (w / ("projection_" + name)).linear(shape.width, shape.width, shape.qkv_bias),
       shape](const at::Tensor& x) {
        const at::Tensor patches = ops::as_positions(conv(ops::as_map(x.slice(1, shape.class_tokens), shape.height)));
        return linear(shape.class_tokens > 0 ? at::cat({x.narrow(1, 0, 1), patches}, 1) : patches);
      };
}

Stages::Step load_attention(const Weights& block, const StageShape& shape, double drop_rate) {
  const Weights w = block / "attention.attention";
  const ops::AttentionOptions options = {shape.heads, 1 / std::sqrt(shape.width)};  // By the whole width, not a head's.
  return
      [norm = (block / "layernorm_before").layer_norm(shape.width, epsilon),
       query = load_projection(w, "query", shape, shape.query), key = load_projection(w, "key", shape, shape.key_value),
       value = load_projection(w, "value", shape, shape.key_value),
       project = (block / "attention.output.dense").linear(shape.width, shape.width).dropped_at(drop_rate),
       options](const at::Tensor& x) {
        const at::Tensor normed = watched(norm(x));
        return project(ops::attention(query(normed), key(normed), value(normed), options), /*residual=*/x);
      };
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  const Indices depths = config.counts("depth", {1, 2, 10});
  const size_t stages = depths.size();
  Stages net;
  StageShape shape = {.width = 3, .height = input.height};
  for (int64_t s = 0; s < std::ssize(depths); ++s) {
    const auto count = [&](const char* key, const Indices& usual) { return config.counts(key, usual, stages)[s]; };
    const auto padding = [&](const char* key, const Indices& usual) { return config.per_stage(key, stages, usual)[s]; };
    const auto flag = [&](const char* key, const std::vector<bool>& usual) -> bool {
      return config.per_stage(key, stages, usual)[s];
    };
    if (config.per_stage("qkv_projection_method", stages, Strings(stages, "dw_bn"))[s] != "dw_bn") {
      throw config.unsupported("qkv_projection_method");
    }
    if (s > 0)
      net.add([shape](const at::Tensor& x) { return ops::as_map(x.slice(1, shape.class_tokens), shape.height); });

    const Weights w = weights / "encoder.stages" / s;
    const Weights patches = w / "embedding.convolution_embeddings";
    const int64_t width = count("embed_dim", {64, 192, 384});
    const int64_t patch = count("patch_sizes", {7, 3, 3});
    const ops::Conv conv((patches / "projection").affine({width, shape.width, patch, patch}),
                         {count("patch_stride", {4, 2, 2}), padding("patch_padding", {2, 1, 1})});
    shape = {.width = width,
             .heads = count("num_heads", {1, 3, 6}),
             .kernel = count("kernel_qkv", {3, 3, 3}),
             .query = {count("stride_q", {1, 1, 1}), padding("padding_q", {1, 1, 1})},
             .key_value = {count("stride_kv", {2, 2, 2}), padding("padding_kv", {1, 1, 1})},
             .qkv_bias = flag("qkv_bias", {true, true, true}),
             .class_tokens = flag("cls_token", {false, false, true}) ? 1 : 0,
             .height = conv.output_size(shape.height)};
    net.set_layout(Layout::tokens, /*special_tokens=*/0, /*hidden_tokens=*/shape.class_tokens);
    net.add([conv, norm = (patches / "normalization").layer_norm(width, epsilon),
             token = shape.class_tokens > 0 ? w.get("cls_token", {1, 1, width}) : at::Tensor()](const at::Tensor& x) {
      const at::Tensor tokens = norm(ops::as_positions(conv(x)));
      return token.defined() ? at::cat({token.expand({x.size(0), -1, -1}), tokens}, 1) : tokens;
    });
    const int64_t hidden = scaled(width, config.per_stage<double>("mlp_ratio", stages, {4, 4, 4})[s]);
    DropRates drop_rates(config.per_stage<double>("drop_path_rate", stages, {0, 0, 0.1})[s], depths[s]);
    for (int64_t i = 0; i < depths[s]; ++i) {
      const double drop_rate = drop_rates.next();
      net.add(load_attention(w / "layers" / i, shape, drop_rate));
      net.add_block(load_feed_forward(w / "layers" / i, width, hidden, epsilon, ops::Activation::gelu, drop_rate));
    }
    net.end_stage();
  }
  // The final norm belongs to the classifier.
  const bool has_norm = weights.has("layernorm.weight") || weights.has("classifier.weight");
  const Stages::Step norm =
      has_norm ? Stages::Step((weights / "layernorm").layer_norm(shape.width, epsilon)) : std::identity();
  return net.finish(
      [norm, shape](const at::Tensor& x) {
        return ops::mean_positions(norm(shape.class_tokens > 0 ? x.narrow(1, 0, 1) : x));
      },
      has_norm ? "after the final norm" : "what a head would read", input);
}

bool cut(ParsedJson& config, CutPoint point) {
  // transformers looks up a stage's drop rate by the stage's number, in a list with one entry for each block.
  return (point.block == 0 || point.block > point.layer) &&
         keep_stages(config, point.layer + 1, point.block, {"depth", "embed_dim", "cls_token"});
}

}  // namespace cvt_parts
}  // namespace

Architecture cvt() {
  using namespace cvt_parts;
  return {"transformers",
          {"cvt"},
          "CvT",
          "ConvNext",
          "microsoft/cvt-21",
          load,
          {.final_norm = "layernorm", .head_holds_norm = true},
          cut};
}

}  // namespace unseen
