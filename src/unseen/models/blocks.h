#pragma once

#include "unseen/core/text.h"
#include "unseen/models/weights.h"

/// Pieces that several architectures share.
namespace unseen {

/// The second half of a transformer block: x + contract(activation(expand(norm(x)))), over the last axis.
struct FeedForward {
  ops::LayerNorm norm;
  ops::Linear expand;
  ops::Linear contract;
  ops::Activation activation = ops::Activation::gelu;
  bool gated = false;  ///< SwiGLU: `expand` gives a gate and then the values.

  at::Tensor operator()(const at::Tensor& x) const {
    if (!gated) return contract(expand(norm(x), activation), /*residual=*/x);
    const std::vector<at::Tensor> halves = expand(norm(x)).chunk(2, -1);
    return contract(ops::activate(halves[0], ops::Activation::silu) * halves[1], /*residual=*/x);
  }
};

/// Under the keys that ViT, Swin and CvT use in `transformers`.
inline FeedForward load_feed_forward(const Weights& block, int64_t width, int64_t hidden, double epsilon,
                                     ops::Activation activation, double drop_rate = 0) {
  return {(block / "layernorm_after").layer_norm(width, epsilon), (block / "intermediate.dense").linear(width, hidden),
          (block / "output.dense").linear(hidden, width).dropped_at(drop_rate), activation};
}

/// Several projections of one input, as one product.
inline ops::Linear load_joined(const Weights& scope, const Strings& names, int64_t inputs, int64_t outputs,
                               bool has_bias) {
  std::vector<ops::Affine> parts;
  for (const std::string& name : names) parts.push_back((scope / name).affine({outputs, inputs}, has_bias));
  return ops::Linear(parts);
}

/// Gives a block's weights their long-standing names, where a raw state dict of transformers 5.9 or later has new ones.
/// `inner` is the old name of the module that holds query, key and value.
inline void rename_attention(const Weights& weights, const std::string& inner) {
  weights.rename("q_proj", inner + ".query");
  weights.rename("k_proj", inner + ".key");
  weights.rename("v_proj", inner + ".value");
  weights.rename("o_proj", "output.dense");
}

inline void rename_feed_forward(const Weights& weights) {
  weights.rename("mlp.fc1", "intermediate.dense");
  weights.rename("mlp.fc2", "output.dense");
}

}  // namespace unseen
