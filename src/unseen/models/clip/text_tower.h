#pragma once

#include "unseen/models/clip/layout.h"
#include "unseen/models/clip/packing.h"

namespace unseen::clip {

/// CLIP's causal transformer, from sentences into the joint space. Its own weights are never trained.
class TextTower {
 public:
  TextTower(const Weights& weights, const Shape& shape);

  /// In parts whose activations fit in well under a gigabyte.
  static std::vector<Packing> prepare(const std::vector<Sentence>& sentences);

  /// Unit vectors, [variants, sentences, joint width], for each variant of the `context`, which is [variants, rows,
  /// width] or undefined. Autograd follows it, in bounded memory: past one part, each is run again on the way back.
  at::Tensor operator()(const std::vector<Packing>& parts, const at::Tensor& context = {}) const;

  /// [vocabulary, width]
  const at::Tensor& token_embeddings() const { return tokens_; }
  /// What cosines are multiplied by to make logits.
  double scale() const { return scale_; }
  int64_t longest_text() const { return positions_.size(0); }
  const NamedTensors& tensors() const { return tensors_; }

 private:
  at::Tensor embed(const Packing& part, const at::Tensor& context) const;
  at::Tensor run(const Packing& part, const at::Tensor& context) const;
  at::Tensor run_again_later(const Packing& part, const at::Tensor& context) const;

  int64_t heads_;
  at::Tensor tokens_;
  at::Tensor positions_;
  std::vector<TransformerBlock> blocks_;
  ops::LayerNorm norm_;
  std::function<at::Tensor(const at::Tensor&)> project_;
  double scale_;
  NamedTensors tensors_;
};

}  // namespace unseen::clip
