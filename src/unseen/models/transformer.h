#pragma once

#include <functional>
#include <vector>

#include "unseen/models/architecture.h"

namespace unseen {

/// The settings that the vision transformers of `transformers` share.
struct TransformerShape {
  TransformerShape(const Config& config, Size input, int64_t usual_patch, double usual_epsilon);

  int64_t width;
  int64_t depth;
  int64_t heads;
  int64_t attention_width;  ///< Of all heads together.
  Size patch;
  Size grid;         ///< Patches down and across the input.
  Size stored_grid;  ///< The grid that the position embeddings were trained for.
  double epsilon;
  bool qkv_bias;
  ops::Activation activation;
};

/// A pre-norm transformer block (Dosovitskiy et al. 2021, arXiv:2010.11929).
struct TransformerBlock {
  ops::LayerNorm norm1;
  ops::Linear qkv;
  ops::Linear project;
  ops::LayerNorm norm2;
  ops::Linear expand;
  ops::Linear contract;
  bool gated = false;  ///< SwiGLU: `expand` gives the gate and then the values.

  /// [batch, tokens, width] in; the first `kept` tokens out.
  at::Tensor operator()(const at::Tensor& x, const TransformerShape& shape, int64_t kept) const;
};

/// Query, key and value as one product. `block` is scoped to a block.
ops::Linear load_qkv(const Weights& block, const TransformerShape& shape);
/// Gives attention weights their long-standing names, where a raw state dict of transformers 5.9 or later has new ones.
void rename_attention(const Weights& weights);

/// Patches and special tokens, through a stack of blocks and a final norm.
class VisionTransformer final : public Backbone {
 public:
  struct Parts {
    std::function<TransformerBlock(const Weights& block)> load_block;
    int64_t registers = 0;
    bool antialias_positions = false;
    bool embeds_patch_mean = false;  ///< The embedding is the class token followed by the mean patch.
  };

  VisionTransformer(const Weights& weights, const TransformerShape& shape, const Parts& parts);

  std::vector<LayerInfo> layers() const override;
  at::Tensor forward(const at::Tensor& pixels, Taps& taps) const override;

 private:
  at::Tensor patch_positions() const;
  at::Tensor embed(const at::Tensor& pixels) const;

  TransformerShape shape_;
  int64_t special_tokens_;
  bool antialias_positions_;
  bool embeds_patch_mean_;
  ops::Linear patches_;
  at::Tensor class_token_;
  at::Tensor registers_;
  at::Tensor positions_;
  ops::PackedWeights resized_positions_;
  std::vector<TransformerBlock> blocks_;
  ops::LayerNorm norm_;
};

}  // namespace unseen
