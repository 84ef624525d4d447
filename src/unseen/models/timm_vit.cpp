// timm's VisionTransformer, which serves ViT, DeiT without distillation, and DINOv2. Its name says all of its shape.
#include "unseen/models/transformer.h"

namespace unseen {
namespace {
namespace timm_vit_parts {

struct Variant {
  int64_t width = 0;
  int64_t depth = 0;
  int64_t patch = 0;
  bool layer_scale = false;
  int64_t registers = 0;
};

const std::map<std::string, Variant>& variants() {
  static const std::map<std::string, Variant> known = [] {
    const std::map<std::string, Variant> sizes = {
        {"tiny", {192, 12}}, {"small", {384, 12}}, {"base", {768, 12}}, {"large", {1024, 24}}};
    std::map<std::string, Variant> all;
    const auto add = [&](const char* pattern, const Strings& names, Variant variant) {
      for (const std::string& name : names) {
        variant.width = sizes.at(name).width;
        variant.depth = sizes.at(name).depth;
        all[replaced(pattern, "*", name)] = variant;
      }
    };
    for (const char* pattern : {"vit_*_patch16_224", "vit_*_patch16_384"})
      add(pattern, {"tiny", "small", "base", "large"}, {.patch = 16});
    for (const char* pattern : {"vit_*_patch32_224", "vit_*_patch32_384"})
      add(pattern, {"small", "base", "large"}, {.patch = 32});
    add("vit_*_patch8_224", {"small", "base"}, {.patch = 8});
    add("deit_*_patch16_224", {"tiny", "small", "base"}, {.patch = 16});
    add("deit_*_patch16_384", {"base"}, {.patch = 16});
    add("vit_*_patch14_dinov2", {"small", "base", "large"}, {.patch = 14, .layer_scale = true});
    add("vit_*_patch14_reg4_dinov2", {"small", "base", "large"}, {.patch = 14, .layer_scale = true, .registers = 4});
    return all;
  }();
  return known;
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  weights.rename(R"(^blocks\.)", "encoder.layer.");
  weights.rename(R"(^norm\.)", "layernorm.");
  weights.rename("^patch_embed.proj", "embeddings.patch_embeddings.projection");
  weights.rename("^pos_embed$", "embeddings.position_embeddings");
  weights.rename("^(cls|reg)_token$", "embeddings.$&");

  const Variant& variant = variants().at(config.text("architecture"));
  const int64_t width = variant.width;
  const Size patch = {variant.patch, variant.patch};
  const TransformerShape shape = {.width = width,
                                  .depth = config.section("model_args").count("depth", variant.depth),
                                  .heads = width / 64,
                                  .attention_width = width,
                                  .patch = patch,
                                  .grid = input / patch,
                                  .stored_grid = input / patch,
                                  .extra_tokens = variant.registers,
                                  .extra_tokens_key = variant.registers > 0 ? "reg_token" : "",
                                  .positioned_tokens = variant.registers > 0 ? 0 : 1};
  return std::make_unique<VisionTransformer>(weights, shape, [&](const Weights& w) {
    const auto with_gain = [&](const char* name, int64_t inputs, const char* gain) {
      return ops::Linear({(w / name).affine({width, inputs})},
                         variant.layer_scale ? (w / gain).get("gamma", width) : at::Tensor());
    };
    return TransformerBlock{(w / "norm1").layer_norm(width, shape.epsilon),
                            (w / "attn.qkv").linear(width, 3 * width),
                            with_gain("attn.proj", width, "ls1"),
                            {(w / "norm2").layer_norm(width, shape.epsilon), (w / "mlp.fc1").linear(width, 4 * width),
                             with_gain("mlp.fc2", 4 * width, "ls2")}};
  });
}

bool cut(ParsedJson& config, CutPoint point) {
  config["model_args"]["depth"] = point.layer;
  return point.layer > 0;
}

}  // namespace timm_vit_parts
}  // namespace

Architecture timm_vit() {
  using namespace timm_vit_parts;
  return {"timm",
          keys_of(variants()),
          "ViT",
          "",
          "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
          load,
          {.head = "head", .final_norm = "norm"},
          cut,
          "token",
          {"depth", "img_size"}};
}

}  // namespace unseen
