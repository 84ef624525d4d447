#include "unseen/models/transformer.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/upsample_bicubic2d.h>

#include "unseen/core/format.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {

int64_t area(Size size) { return size.height * size.width; }
Size operator/(Size image, Size patch) { return {image.height / patch.height, image.width / patch.width}; }

/// The patch convolution does not overlap, so it is a product with flattened patches.
ops::Linear load_patches(const Weights& projection, const TransformerShape& shape) {
  const auto [weight, bias] = projection.affine({shape.width, 3, shape.patch.height, shape.patch.width});
  return ops::Linear({{weight.flatten(1), bias}});
}

}  // namespace

TransformerShape::TransformerShape(const Config& config, Size input, int64_t usual_patch, double usual_epsilon)
    : width(config.count("hidden_size", 768)),
      depth(config.count("num_hidden_layers", 12)),
      heads(config.count("num_attention_heads", 12)),
      attention_width(heads * config.count("head_dim", width / heads)),
      patch(config.size("patch_size", {usual_patch, usual_patch})),
      grid(input / patch),
      stored_grid(config.size("image_size", {224, 224}) / patch),
      epsilon(config.get("layer_norm_eps", usual_epsilon)),
      qkv_bias(config.get("qkv_bias", true)),
      activation(config.activation("hidden_act", "gelu")) {
  if (area(grid) == 0 || area(stored_grid) == 0) throw config.unsupported("patch_size");
}

at::Tensor TransformerBlock::operator()(const at::Tensor& x, const TransformerShape& shape, int64_t kept) const {
  const at::Tensor mixed = project(ops::attention(qkv(norm1(x)), shape.heads, kept), /*residual=*/x.narrow(1, 0, kept));
  if (!gated) return contract(expand(norm2(mixed), shape.activation), /*residual=*/mixed);
  const std::vector<at::Tensor> halves = expand(norm2(mixed)).chunk(2, -1);
  return contract(ops::activate(halves[0], ops::Activation::silu) * halves[1], /*residual=*/mixed);
}

ops::Linear load_qkv(const Weights& block, const TransformerShape& shape) {
  std::vector<ops::Affine> parts;
  for (const char* name : {"query", "key", "value"}) {
    parts.push_back(
        (block / "attention.attention" / name).affine({shape.attention_width, shape.width}, shape.qkv_bias));
  }
  return ops::Linear(parts);
}

void rename_attention(const Weights& weights) {
  weights.rename("q_proj", "attention.query");
  weights.rename("k_proj", "attention.key");
  weights.rename("v_proj", "attention.value");
  weights.rename("o_proj", "output.dense");
}

VisionTransformer::VisionTransformer(const Weights& weights, const TransformerShape& shape, const Parts& parts)
    : shape_(shape),
      special_tokens_(1 + parts.registers),
      antialias_positions_(parts.antialias_positions),
      embeds_patch_mean_(parts.embeds_patch_mean),
      patches_(load_patches(weights / "embeddings.patch_embeddings.projection", shape)),
      class_token_(weights.get("embeddings.cls_token", {1, 1, shape.width})),
      positions_(weights.get("embeddings.position_embeddings", {1, 1 + area(shape.stored_grid), shape.width})),
      resized_positions_({positions_}),
      norm_((weights / "layernorm").layer_norm(shape.width, shape.epsilon)) {
  registers_ = weights.has("embeddings.register_tokens") || parts.registers > 0
                   ? weights.get("embeddings.register_tokens", {1, parts.registers, shape.width})
                   : class_token_.new_empty({1, 0, shape.width});
  for (int64_t i = 0; i < shape.depth; ++i) blocks_.push_back(parts.load_block(weights / "encoder.layer" / i));
}

std::vector<LayerInfo> VisionTransformer::layers() const {
  const int64_t tokens = special_tokens_ + area(shape_.grid);
  int64_t cost = area(shape_.grid) * patches_.cost();
  std::vector<LayerInfo> layers = {
      {layer_name(0), "patch embedding", Layout::tokens, shape_.width, cost, special_tokens_}};
  for (const TransformerBlock& block : blocks_) {
    cost += tokens * (block.qkv.cost() + block.project.cost() + block.expand.cost() + block.contract.cost() +
                      2 * tokens * shape_.attention_width);
    const int64_t index = std::ssize(layers);
    layers.push_back(
        {layer_name(index), sformat("block {}", index), Layout::tokens, shape_.width, cost, special_tokens_});
  }
  layers.push_back(
      {embedding_name, "after the final norm", Layout::vector, (embeds_patch_mean_ ? 2 : 1) * shape_.width, cost});
  return layers;
}

at::Tensor VisionTransformer::patch_positions() const {
  at::Tensor stored = positions_.slice(1, 1);
  if (shape_.grid == shape_.stored_grid) return stored;
  const auto resized = [&] {
    const at::Tensor map =
        stored.unflatten(1, {shape_.stored_grid.height, shape_.stored_grid.width}).permute({0, 3, 1, 2});
    const std::array<int64_t, 2> grid = {shape_.grid.height, shape_.grid.width};
    return ops::PackedWeights::Value{ops::as_positions(antialias_positions_
                                                           ? at::_upsample_bicubic2d_aa(map, grid, false)
                                                           : at::upsample_bicubic2d(map, grid, false))};
  };
  return (ops::takes_fast_path(stored) ? resized_positions_.get(resized) : resized()).weight;
}

at::Tensor VisionTransformer::embed(const at::Tensor& pixels) const {
  const int64_t batch = pixels.size(0);
  const at::Tensor patches = pixels.unfold(2, shape_.patch.height, shape_.patch.height)
                                 .unfold(3, shape_.patch.width, shape_.patch.width)  // [batch, 3, down, across, y, x]
                                 .permute({0, 2, 3, 1, 4, 5})
                                 .reshape({batch, area(shape_.grid), -1});
  const at::Tensor special = at::cat({class_token_ + positions_.narrow(1, 0, 1), registers_}, 1);
  return at::cat(
      {special.expand({batch, -1, -1}), patches_(patches, /*residual=*/patch_positions().expand({batch, -1, -1}))}, 1);
}

at::Tensor VisionTransformer::forward(const at::Tensor& pixels, Taps& taps) const {
  at::Tensor x = embed(pixels);
  taps.offer(layer_name(0), x);
  for (int64_t index = 1; index <= shape_.depth && !taps.done(); ++index) {
    // The last block that anyone reads need only work out the class token, which saves three quarters of it.
    const bool feeds_head = index == shape_.depth && !embeds_patch_mean_;
    const bool pruned =
        taps.needs_only_first_token(layer_name(index), feeds_head ? Strings{embedding_name, logits_name} : Strings{});
    x = blocks_[index - 1](x, shape_, pruned ? 1 : x.size(1));
    taps.offer(layer_name(index), x);
  }
  if (taps.done()) return {};
  const ops::PrecisionScope exact(ops::Precision::fp32);
  if (!embeds_patch_mean_) return norm_(x.select(1, 0));
  x = norm_(x);
  return at::cat({x.select(1, 0), ops::mean_positions(x.slice(1, special_tokens_))}, 1);
}

}  // namespace unseen
