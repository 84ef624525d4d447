#include "unseen/models/clip/layout.h"

#include "unseen/models/stages.h"

namespace unseen {

Architecture transformers_clip() { return {"transformers", {"clip"}, "CLIP", "CLIP", "openai/clip-vit-base-patch32"}; }

Architecture open_clip() { return {"open_clip", {"clip"}, "CLIP", "CLIP", "timm/resnet50_clip.openai"}; }

namespace clip {
namespace {

/// open_clip has many switches, and one that was ignored would give wrong numbers.
void require_only(const Config& config, const Strings& known) {
  for (const auto& [key, value] : config.json().items()) {
    if (!contains(known, key) && !value.is_null()) throw config.unsupported(key, "use a CLIP of the original design");
  }
}

/// The settings of an older checkpoint are under `<name>_dict`, which wins.
Config tower_section(const Config& config, const std::string& name) {
  ParsedJson settings = config.section(name).json();
  settings.update(config.section(name + "_dict").json());
  return {config.file(), settings};
}

void read_transformers(const Config& config, Shape& shape) {
  const auto tower = [](const Config& settings, int64_t width) {
    const TowerShape read = {settings.count("hidden_size", width),
                             settings.count("num_hidden_layers", 12),
                             settings.count("num_attention_heads", width / 64),
                             settings.count("intermediate_size", 4 * width),
                             settings.get("layer_norm_eps", 1e-5),
                             settings.activation("hidden_act", "quick_gelu")};
    if (read.width % read.heads != 0) throw settings.unsupported("num_attention_heads");
    return read;
  };
  const Config image = tower_section(config, "vision_config");
  const Config text = tower_section(config, "text_config");
  shape.joint = config.count("projection_dim", 512);
  shape.image = tower(image, 768);
  shape.text = tower(text, 512);
  shape.stored_input = image.size("image_size", {224, 224});
  shape.patch = image.size("patch_size", {32, 32});
  shape.vocabulary = text.count("vocab_size", 49408);
  shape.longest_text = text.count("max_position_embeddings", 77);
}

void read_open_clip(const Config& config, Shape& shape) {
  const Config image = config.section("vision_cfg");
  const Config text = config.section("text_cfg");
  require_only(config, {"embed_dim", "quick_gelu", "vision_cfg", "text_cfg"});
  require_only(image, {"image_size", "layers", "width", "head_width", "mlp_ratio", "patch_size", "patch_dropout"});
  require_only(text, {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio"});
  const auto tower = [&](const Config& settings, int64_t width, int64_t depth, int64_t heads) {
    if (heads < 1 || width % heads != 0) throw settings.unsupported("width");
    return TowerShape{width, depth,
                      heads, scaled(width, settings.get("mlp_ratio", 4.0)),
                      1e-5,  config.get("quick_gelu", false) ? ops::Activation::quick_gelu : ops::Activation::gelu};
  };
  if (image.has("layers") && image.raw("layers").is_array()) shape.stages = image.counts("layers", {}, 4);
  if (shape.stages.size() > 4) throw image.unsupported("layers");
  const int64_t width = image.count("width", 768) * (shape.stages.empty() ? 1 : 32);
  shape.joint = config.count("embed_dim", 512);
  shape.image =
      tower(image, width, shape.stages.empty() ? image.count("layers", 12) : 0, width / image.count("head_width", 64));
  shape.text = tower(text, text.count("width", 512), text.count("layers", 12), text.count("heads", 8));
  shape.stored_input = image.size("image_size", {224, 224});
  shape.patch = image.size("patch_size", {16, 16});
  shape.vocabulary = text.count("vocab_size", 49408);
  shape.longest_text = text.count("context_length", 77);
}

}  // namespace

Shape::Shape(const Config& config) : is_open_clip(config.has("model_cfg")) {
  is_open_clip ? read_open_clip(config.section("model_cfg"), *this) : read_transformers(config, *this);
}

void keep_tower(const Weights& weights, const Shape& shape, Tower tower) {
  weights.ignore("position_ids$");
  weights.ignore(tower == Tower::image ? "^(?!vis(ual|ion_model))" : "^vis(ual|ion_model)");
  weights.keep_names();
  weights.rename(R"(^(visual|vision_model|text_model)\.)", "");
  if (!shape.stages.empty() && tower == Tower::image) return;
  for (const auto& [pattern, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"(^(proj|(visual|text)_projection(\.weight)?)$)", "projection"},
           {R"(^(embeddings\.)?class_embedding)", "embeddings.cls_token"},
           {R"(^(embeddings\.patch_embedding|conv1))", "embeddings.patch_embeddings.projection"},
           {R"(^(embeddings\.position_embedding\.weight|positional_embedding))", "embeddings.position_embeddings"},
           {R"(^embeddings\.token_embedding)", "token_embedding"},
           {"^(pre_layrnorm|ln_pre)", "first_norm"},
           {"^(post_layernorm|ln_post|final_layer_norm|ln_final)", "layernorm"},
           {R"(^(encoder\.layers|transformer\.resblocks))", "encoder.layer"},
           {R"(\.ln_([12]))", ".layer_norm$1"},
           {R"(\.attn\.)", ".self_attn."},
           {"in_proj_", "qkv."},
           {"c_fc", "fc1"},
           {"c_proj", "fc2"}}) {
    weights.rename(pattern, name);
  }
}

TransformerBlock load_block(const Weights& block, const TowerShape& shape) {
  const int64_t width = shape.width;
  const Weights attention = block / "self_attn";
  return {(block / "layer_norm1").layer_norm(width, shape.epsilon),
          attention.has("qkv.weight")
              ? (attention / "qkv").linear(width, 3 * width)
              : load_joined(attention, {"q_proj", "k_proj", "v_proj"}, width, width, /*has_bias=*/true),
          (attention / "out_proj").linear(width, width),
          {(block / "layer_norm2").layer_norm(width, shape.epsilon), (block / "mlp.fc1").linear(width, shape.hidden),
           (block / "mlp.fc2").linear(shape.hidden, width), shape.activation}};
}

std::function<at::Tensor(const at::Tensor&)> load_projection(const Weights& weights, const Shape& shape,
                                                             int64_t width) {
  const bool is_upright = shape.is_open_clip;
  const at::Tensor matrix =
      weights.get("projection", is_upright ? Indices{width, shape.joint} : Indices{shape.joint, width});
  return [=](const at::Tensor& x) { return x.matmul(is_upright ? matrix : matrix.t()); };
}

}  // namespace clip
}  // namespace unseen
