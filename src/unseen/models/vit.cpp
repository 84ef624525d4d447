// ViT: Dosovitskiy et al. 2021, arXiv:2010.11929. DeiT adds a distillation token: Touvron et al. 2021,
// arXiv:2012.12877.
#include "unseen/core/format.h"
#include "unseen/models/cutting.h"
#include "unseen/models/transformer.h"

namespace unseen {
namespace {
namespace vit_parts {

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  weights.rename(R"(^layers\.)", "encoder.layer.");
  rename_attention(weights, "attention");
  rename_feed_forward(weights);
  weights.ignore(R"(^(pooler|decoder)\.|mask_token$)");

  TransformerShape shape = read_transformer_shape(config, input, /*usual_patch=*/16, /*usual_epsilon=*/1e-12);
  if (shape.grid != shape.stored_grid) {
    throw config.unsupported("image_size",
                             sformat("the image processor, or --size, makes inputs of {} x {}; make the two agree",
                                     input.width, input.height));
  }
  if (config.text("model_type") == "deit") {
    shape.extra_tokens = 1;
    shape.extra_tokens_key = "distillation_token";
    shape.positioned_tokens = 2;
    if (weights.has("cls_classifier.weight")) shape.readout = Readout::first_two_tokens;
  }
  return std::make_unique<VisionTransformer>(weights, shape, [&](const Weights& w) {
    return TransformerBlock{(w / "layernorm_before").layer_norm(shape.width, shape.epsilon),
                            load_joined(w / "attention.attention", {"query", "key", "value"}, shape.width,
                                        shape.attention_width, config.get("qkv_bias", true)),
                            (w / "attention.output.dense").linear(shape.attention_width, shape.width),
                            load_feed_forward(w, shape.width, config.count("intermediate_size", 3072), shape.epsilon,
                                              config.activation("hidden_act", "gelu"))};
  });
}

}  // namespace vit_parts
}  // namespace

Architecture vit() {
  using namespace vit_parts;
  return {"transformers", {"vit"}, "ViT", "ViT", "google/vit-base-patch16-224", load, {.final_norm = "layernorm"},
          cut_transformer};
}

Architecture deit() {
  using namespace vit_parts;
  return {"transformers",
          {"deit"},
          "DeiT",
          "DeiT",
          "facebook/deit-base-distilled-patch16-224",
          load,
          {.final_norm = "layernorm"},
          cut_transformer};
}

}  // namespace unseen
