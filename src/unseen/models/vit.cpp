// ViT: Dosovitskiy et al. 2021, "An Image is Worth 16x16 Words", arXiv:2010.11929.
#include "unseen/core/format.h"
#include "unseen/models/transformer.h"

namespace unseen {
namespace {

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  weights.rename(R"(^vit\.)", "");
  weights.rename(R"(^layers\.)", "encoder.layer.");
  weights.rename("mlp.fc1", "intermediate.dense");
  weights.rename("mlp.fc2", "output.dense");
  rename_attention(weights);
  weights.ignore(R"(^(pooler|decoder)\.|mask_token$)");

  const TransformerShape shape(config, input, /*usual_patch=*/16, /*usual_epsilon=*/1e-12);
  if (shape.grid != shape.stored_grid) {
    throw config.unsupported("image_size", sformat("the image processor makes inputs of {} x {}; make the two agree",
                                                   input.width, input.height));
  }
  const int64_t hidden = config.count("intermediate_size", 3072);
  const auto load_block = [&](const Weights& w) {
    return TransformerBlock{
        .norm1 = (w / "layernorm_before").layer_norm(shape.width, shape.epsilon),
        .qkv = load_qkv(w, shape),
        .project = ops::Linear({(w / "attention.output.dense").affine({shape.width, shape.attention_width})}),
        .norm2 = (w / "layernorm_after").layer_norm(shape.width, shape.epsilon),
        .expand = ops::Linear({(w / "intermediate.dense").affine({hidden, shape.width})}),
        .contract = ops::Linear({(w / "output.dense").affine({shape.width, hidden})})};
  };
  return std::make_unique<VisionTransformer>(weights, shape, VisionTransformer::Parts{.load_block = load_block});
}

}  // namespace

Architecture vit() { return {"transformers", {"vit"}, "ViT", "ViT", "google/vit-base-patch16-224", load}; }

}  // namespace unseen
