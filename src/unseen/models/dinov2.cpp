// DINOv2: Oquab et al. 2023, arXiv:2304.07193; with registers: Darcet et al. 2023, arXiv:2309.16588.
#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/models/transformer.h"

namespace unseen {
namespace {
namespace dinov2_parts {

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  rename_attention(weights, "attention");
  weights.rename(R"(mlp\.(weights_in|gate_proj))", "mlp.fc1");
  weights.rename(R"(mlp\.(weights_out|down_proj))", "mlp.fc2");
  const bool has_registers = config.text("model_type") == "dinov2_with_registers";
  TransformerShape shape =
      read_transformer_shape(config, input, /*usual_patch=*/has_registers ? 16 : 14, /*usual_epsilon=*/1e-6);
  if (has_registers) {
    shape.extra_tokens = config.get<int64_t>("num_register_tokens", 4);
    shape.extra_tokens_key = "register_tokens";
    shape.antialias_positions = true;
  }
  // Unused, but transformers expects it in a saved checkpoint.
  if (weights.has("embeddings.mask_token")) weights.get("embeddings.mask_token", {1, shape.width});
  if (weights.has("classifier.weight")) shape.readout = Readout::class_and_patch_mean;
  const bool gated = config.get("use_swiglu_ffn", false);
  int64_t hidden = scaled(shape.width, config.get("mlp_ratio", 4.0));
  if (gated) hidden = (hidden * 2 / 3 + 7) / 8 * 8;

  return std::make_unique<VisionTransformer>(weights, shape, [&](const Weights& w) {
    const auto with_gain = [&](const char* name, int64_t inputs, const char* gain) {
      return ops::Linear({(w / name).affine({shape.width, inputs})}, (w / gain).get("lambda1", shape.width))
          .dropped_at(config.get("drop_path_rate", 0.0));
    };
    const bool gate_apart = gated && w.has("mlp.up_proj.weight");  // As in a raw state dict of transformers 5.
    return TransformerBlock{
        (w / "norm1").layer_norm(shape.width, shape.epsilon),
        load_joined(w / "attention.attention", {"query", "key", "value"}, shape.width, shape.attention_width,
                    config.get("qkv_bias", true)),
        with_gain("attention.output.dense", shape.attention_width, "layer_scale1"),
        {(w / "norm2").layer_norm(shape.width, shape.epsilon),
         gate_apart ? load_joined(w / "mlp", {"fc1", "up_proj"}, shape.width, hidden, /*has_bias=*/true)
                    : (w / "mlp.fc1").linear(shape.width, gated ? 2 * hidden : hidden),
         with_gain("mlp.fc2", hidden, "layer_scale2"), config.activation("hidden_act", "gelu"), gated}};
  });
}

}  // namespace dinov2_parts
}  // namespace

Architecture dinov2() {
  using namespace dinov2_parts;
  return {"transformers", {"dinov2", "dinov2_with_registers"}, "DINOv2",       "Bit", "facebook/dinov2-small",
          load,           {.final_norm = "layernorm"},         cut_transformer};
}

}  // namespace unseen
