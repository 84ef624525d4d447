// PoolFormer: Yu et al. 2022, "MetaFormer Is Actually What You Need for Vision", arXiv:2111.11418.
#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"

namespace unseen {
namespace {
namespace poolformer_parts {

Stages::Step load_block(const Config& config, const Weights& w, int64_t width, double drop_rate) {
  const int64_t hidden = scaled(width, config.get("mlp_ratio", 4.0));
  const auto gain = [&](const char* name) {
    return config.get("use_layer_scale", true) ? w.get(name, width) : at::Tensor();
  };
  const auto pointwise = [&](const char* name, int64_t inputs, int64_t outputs, const at::Tensor& scale) {
    return ops::Linear({(w / "output" / name).affine({outputs, inputs, 1, 1})}, scale);
  };
  return [norm1 = (w / "before_norm").group_norm(width, 1), window = config.count("pool_size", 3),
          mix_gain = gain("layer_scale_1"), norm2 = (w / "after_norm").group_norm(width, 1),
          expand = pointwise("conv1", width, hidden, {}), activation = config.activation("hidden_act", "gelu"),
          contract = pointwise("conv2", hidden, width, gain("layer_scale_2")).dropped_at(drop_rate),
          drop_rate](const at::Tensor& x) {
    const at::Tensor normed = [&] {
      const ops::PrecisionScope exact(ops::Precision::fp32);  // What follows is a difference of near-equal numbers.
      // That difference is linear, so the norm can apply the layer scale.
      return mix_gain.defined() ? ops::GroupNorm{norm1.weight * mix_gain, norm1.bias * mix_gain}(x) : norm1(x);
    }();
    const at::Tensor mixed = x + ops::drop_path(ops::pool_difference(normed, window), drop_rate);
    return ops::as_map(contract(expand(ops::as_grid(norm2(mixed)), activation), /*residual=*/ops::as_grid(mixed)));
  };
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  const int64_t stages = config.count("num_encoder_blocks", 4);
  const Indices widths = config.counts("hidden_sizes", {64, 128, 320, 512}, stages);
  const Indices depths = config.counts("depths", {2, 2, 6, 2}, stages);
  const Indices kernels = config.counts("patch_sizes", {7, 3, 3, 3}, stages);
  const Indices strides = config.counts("strides", {4, 2, 2, 2}, stages);
  const Indices paddings = config.per_stage("padding", stages, {2, 1, 1, 1});
  Stages net;
  DropRates drop_rates(config, depths);
  for (int64_t s = 0; s < stages; ++s) {
    const Weights projection = weights / "encoder.patch_embeddings" / s / "projection";
    net.add(ops::Conv(projection.affine({widths[s], s == 0 ? 3 : widths[s - 1], kernels[s], kernels[s]}),
                      {strides[s], paddings[s]}));
    for (int64_t i = 0; i < depths[s]; ++i)
      net.add_block(load_block(config, weights / "encoder.block" / s / i, widths[s], drop_rates.next()));
    net.end_stage();
  }
  // The final norm belongs to the classifier.
  if (!weights.has("norm.weight") && !weights.has("classifier.weight"))
    return net.finish(mean_of_map, "mean of the last stage", input);
  const ops::GroupNorm norm = (weights / "norm").group_norm(widths[stages - 1], 1);
  return net.finish([norm](const at::Tensor& x) { return mean_of_map(norm(x)); }, "after the final norm", input);
}

bool cut(ParsedJson& config, CutPoint point) {
  return keep_stages(config, point.layer + 1, point.block, {"depths", "hidden_sizes"}, "num_encoder_blocks");
}

}  // namespace poolformer_parts
}  // namespace

Architecture poolformer() {
  using namespace poolformer_parts;
  return {"transformers",
          {"poolformer"},
          "PoolFormer",
          "PoolFormer",
          "sail/poolformer_s12",
          load,
          {.final_norm = "norm", .head_holds_norm = true},
          cut};
}

}  // namespace unseen
