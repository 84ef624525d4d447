#include "unseen/models/transformer.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/upsample_bicubic2d.h>

#include "unseen/core/format.h"
#include "unseen/models/watched.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {

/// Narrowing to the whole length would still cost a copy on the way back.
at::Tensor first_tokens(const at::Tensor& x, int64_t count) { return count == x.size(1) ? x : x.narrow(1, 0, count); }

Indices stored_shape(const TransformerShape& shape, Indices sizes) {
  if (!shape.is_clip) sizes.insert(sizes.begin(), 3 - sizes.size(), 1);
  return sizes;
}

}  // namespace

TransformerShape read_transformer_shape(const Config& config, Size input, int64_t usual_patch, double usual_epsilon) {
  TransformerShape shape = {.width = config.count("hidden_size", 768),
                            .depth = config.count("num_hidden_layers", 12),
                            .heads = config.count("num_attention_heads", 12),
                            .patch = config.size("patch_size", {usual_patch, usual_patch}),
                            .epsilon = config.get("layer_norm_eps", usual_epsilon)};
  shape.attention_width = shape.heads * config.count("head_dim", shape.width / shape.heads);
  shape.grid = input / shape.patch;
  shape.stored_grid = config.size("image_size", {224, 224}) / shape.patch;
  if (shape.grid.area() == 0 || shape.stored_grid.area() == 0) throw config.unsupported("patch_size");
  return shape;
}

at::Tensor TransformerBlock::operator()(const at::Tensor& x, int64_t heads, int64_t kept) const {
  const std::vector<at::Tensor> parts = qkv(watched(norm(x))).chunk(3, -1);
  const at::Tensor mixed = ops::attention(first_tokens(parts[0], kept), parts[1], parts[2], {heads});
  return feed_forward(project(mixed, /*residual=*/first_tokens(x, kept)));
}

VisionTransformer::VisionTransformer(const Weights& weights, TransformerShape shape,
                                     const std::function<TransformerBlock(const Weights& block)>& load_block)
    : shape_(std::move(shape)),
      patches_({(weights / "embeddings.patch_embeddings.projection")
                    .affine({shape_.width, 3, shape_.patch.height, shape_.patch.width}, !shape_.is_clip)}),
      class_token_(weights.get("embeddings.cls_token", stored_shape(shape_, {shape_.width}))),
      extra_tokens_(
          shape_.extra_tokens_key.empty()
              ? at::Tensor()
              : (weights / "embeddings").get(shape_.extra_tokens_key, {1, shape_.extra_tokens, shape_.width})),
      positions_(
          weights.get("embeddings.position_embeddings",
                      stored_shape(shape_, {shape_.positioned_tokens + shape_.stored_grid.area(), shape_.width}))),
      resized_positions_({positions_}),
      norm_((weights / "layernorm").layer_norm(shape_.width, shape_.epsilon)) {
  if (shape_.is_clip) first_norm_ = (weights / "first_norm").layer_norm(shape_.width, shape_.epsilon);
  for (int64_t i = 0; i < shape_.depth; ++i) blocks_.push_back(load_block(weights / "encoder.layer" / i));
}

std::vector<LayerInfo> VisionTransformer::layers() const {
  const int64_t special = 1 + shape_.extra_tokens;
  const int64_t tokens = special + shape_.grid.area();
  int64_t cost = shape_.grid.area() * patches_.cost();
  std::vector<LayerInfo> layers = {{layer_name(0), "patch embedding", Layout::tokens, shape_.width, cost, special}};
  for (const auto& [norm, qkv, project, mlp] : blocks_) {
    cost += tokens * (qkv.cost() + project.cost() + mlp.expand.cost() + mlp.contract.cost() +
                      2 * tokens * shape_.attention_width);
    const int64_t index = std::ssize(layers);
    layers.push_back({layer_name(index), sformat("block {}", index), Layout::tokens, shape_.width, cost, special});
  }
  const int64_t vectors = shape_.readout == Readout::class_token ? 1 : 2;
  layers.push_back({embedding_name, "after the final norm", Layout::vector, vectors * shape_.width, cost});
  return layers;
}

at::Tensor VisionTransformer::patch_positions() const {
  at::Tensor stored = positions().slice(1, shape_.positioned_tokens);
  if (shape_.grid == shape_.stored_grid) return stored;
  const auto resized = [&] {
    const at::Tensor map = ops::as_map(stored, shape_.stored_grid.height);
    const std::array<int64_t, 2> grid = {shape_.grid.height, shape_.grid.width};
    return ops::as_positions(shape_.antialias_positions ? at::_upsample_bicubic2d_aa(map, grid, false)
                                                        : at::upsample_bicubic2d(map, grid, false));
  };
  return resized_positions_.get(resized);
}

at::Tensor VisionTransformer::embed(const at::Tensor& pixels) const {
  const ops::Int8Scope unquantised({}, 1);
  const int64_t batch = pixels.size(0);
  const at::Tensor patches = pixels.unfold(2, shape_.patch.height, shape_.patch.height)
                                 .unfold(3, shape_.patch.width, shape_.patch.width)  // [batch, 3, down, across, y, x]
                                 .permute({0, 2, 3, 1, 4, 5})
                                 .reshape({batch, shape_.grid.area(), -1});
  const at::Tensor first = class_token_.view({1, 1, -1});
  const at::Tensor special = extra_tokens_.defined() ? at::cat({first, extra_tokens_}, 1) : first.clone();
  special.narrow(1, 0, shape_.positioned_tokens).add_(positions().narrow(1, 0, shape_.positioned_tokens));
  return at::cat(
      {special.expand({batch, -1, -1}), patches_(patches, /*residual=*/patch_positions().expand({batch, -1, -1}))}, 1);
}

at::Tensor VisionTransformer::forward(const at::Tensor& pixels, Taps& taps) const {
  at::Tensor x = embed(pixels);
  if (first_norm_) {
    const ops::PrecisionScope exact(ops::Precision::fp32);
    x = (*first_norm_)(x);
  }
  taps.offer(layer_name(0), x);
  for (int64_t index = 1; index <= shape_.depth && !taps.done(); ++index) {
    // The last block that anyone reads need only work out the class token, which saves three quarters of it.
    const bool feeds_head = index == shape_.depth && shape_.readout == Readout::class_token;
    const bool pruned = taps.needs_only_first_token(
        layer_name(index), feeds_head ? Strings{projection_name, embedding_name, logits_name} : Strings{});
    x = blocks_[index - 1](x, shape_.heads, pruned ? 1 : x.size(1));
    taps.offer(layer_name(index), x);
  }
  if (taps.done()) return {};
  const ops::PrecisionScope exact(ops::Precision::fp32);
  if (shape_.readout != Readout::class_and_patch_mean) {
    return norm_(x.narrow(1, 0, shape_.readout == Readout::class_token ? 1 : 2)).flatten(1);
  }
  x = norm_(x);
  return at::cat({x.select(1, 0), ops::mean_positions(x.slice(1, 1 + shape_.extra_tokens))}, 1);
}

}  // namespace unseen
