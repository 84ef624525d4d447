// DINOv2: Oquab et al. 2023, arXiv:2304.07193; with registers: Darcet et al. 2023, arXiv:2309.16588.
#include "unseen/models/transformer.h"

namespace unseen {
namespace {

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  weights.rename(R"(^dinov2(_with_registers)?\.)", "");
  rename_attention(weights);
  weights.rename(R"(mlp\.(weights_in|gate_proj))", "mlp.fc1");
  weights.rename(R"(mlp\.(weights_out|down_proj))", "mlp.fc2");
  weights.ignore("mask_token$");

  const bool has_registers = config.text("model_type") == "dinov2_with_registers";
  const TransformerShape shape(config, input, /*usual_patch=*/has_registers ? 16 : 14, /*usual_epsilon=*/1e-6);
  const bool gated = config.get("use_swiglu_ffn", false);
  auto hidden = static_cast<int64_t>(static_cast<double>(shape.width) * config.get("mlp_ratio", 4.0));
  if (gated) hidden = (hidden * 2 / 3 + 7) / 8 * 8;

  const auto load_block = [&](const Weights& w) {
    const auto scaled = [&](const char* name, int64_t inputs, const char* scale) {
      return ops::Linear({(w / name).affine({shape.width, inputs})}, (w / scale).get("lambda1", shape.width));
    };
    const bool gate_apart = gated && w.has("mlp.up_proj.weight");  // As in a raw state dict of transformers 5.
    std::vector<ops::Affine> expand = {
        (w / "mlp.fc1").affine({gated && !gate_apart ? 2 * hidden : hidden, shape.width})};
    if (gate_apart) expand.push_back((w / "mlp.up_proj").affine({hidden, shape.width}));
    return TransformerBlock{.norm1 = (w / "norm1").layer_norm(shape.width, shape.epsilon),
                            .qkv = load_qkv(w, shape),
                            .project = scaled("attention.output.dense", shape.attention_width, "layer_scale1"),
                            .norm2 = (w / "norm2").layer_norm(shape.width, shape.epsilon),
                            .expand = ops::Linear(expand),
                            .contract = scaled("mlp.fc2", hidden, "layer_scale2"),
                            .gated = gated};
  };
  return std::make_unique<VisionTransformer>(
      weights, shape,
      VisionTransformer::Parts{.load_block = load_block,
                               .registers = has_registers ? config.get<int64_t>("num_register_tokens", 4) : 0,
                               .antialias_positions = has_registers,
                               .embeds_patch_mean = weights.has("classifier.weight")});
}

}  // namespace

Architecture dinov2() {
  return {"transformers", {"dinov2", "dinov2_with_registers"}, "DINOv2", "Bit", "facebook/dinov2-small", load};
}

}  // namespace unseen
