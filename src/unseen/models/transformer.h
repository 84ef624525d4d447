#pragma once

#include <functional>
#include <vector>

#include "unseen/models/architecture.h"
#include "unseen/models/blocks.h"

namespace unseen {

/// What the head of a vision transformer reads, after the final norm.
enum class Readout : uint8_t { class_token, class_and_patch_mean, first_two_tokens };

struct TransformerShape {
  int64_t width = 0;
  int64_t depth = 0;
  int64_t heads = 0;
  int64_t attention_width = 0;  ///< Of all heads together.
  Size patch;
  Size grid;         ///< Patches down and across the input.
  Size stored_grid;  ///< The grid that the position embeddings were trained for.
  double epsilon = 1e-6;
  int64_t extra_tokens = 0;       ///< Registers or a distillation token, which follow the class token.
  std::string extra_tokens_key;   ///< Under "embeddings".
  int64_t positioned_tokens = 1;  ///< How many of the class and extra tokens have a position embedding.
  bool antialias_positions = false;
  bool is_clip = false;  ///< No bias on the patches, a norm after them, and embeddings stored without axes of length 1.
  Readout readout = Readout::class_token;
};

/// From the settings that the vision transformers of `transformers` share.
TransformerShape read_transformer_shape(const Config& config, Size input, int64_t usual_patch, double usual_epsilon);

/// A pre-norm transformer block (Dosovitskiy et al. 2021, arXiv:2010.11929).
struct TransformerBlock {
  ops::LayerNorm norm;
  ops::Linear qkv;
  ops::Linear project;
  FeedForward feed_forward;

  /// [batch, tokens, width] in; the first `kept` tokens out.
  at::Tensor operator()(const at::Tensor& x, int64_t heads, int64_t kept) const;
};

/// Patches and special tokens, through a stack of blocks and a final norm. Keys are those of `transformers`.
class VisionTransformer final : public Backbone {
 public:
  VisionTransformer(const Weights& weights, TransformerShape shape,
                    const std::function<TransformerBlock(const Weights& block)>& load_block);

  std::vector<LayerInfo> layers() const override;
  at::Tensor forward(const at::Tensor& pixels, Taps& taps) const override;

 private:
  at::Tensor positions() const { return positions_.view({1, -1, shape_.width}); }
  at::Tensor patch_positions() const;
  at::Tensor embed(const at::Tensor& pixels) const;

  TransformerShape shape_;
  ops::Linear patches_;  ///< The patch convolution does not overlap, so it is a product with flattened patches.
  at::Tensor class_token_;
  at::Tensor extra_tokens_;
  at::Tensor positions_;
  ops::Packed<at::Tensor> resized_positions_;
  std::optional<ops::LayerNorm> first_norm_;
  std::vector<TransformerBlock> blocks_;
  ops::LayerNorm norm_;
};

}  // namespace unseen
