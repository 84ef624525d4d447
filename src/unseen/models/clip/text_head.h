#pragma once

#include "unseen/data/head_classes.h"
#include "unseen/models/clip/prompts.h"
#include "unseen/models/clip/text_tower.h"
#include "unseen/models/clip/tokenizer.h"

namespace unseen::clip {

/// The half of CLIP that reads.
struct Reader {
  Tokenizer tokenizer;
  TextTower tower;
  at::Tensor image_mark;  ///< The sum of each output's weights in the image tower's last layer, at unit length.

  /// The same for two readers only if both towers of their models are.
  at::Tensor witness() const;
  /// Throws unless the prompts, which come from a file, have exactly the tensors that their method needs here.
  void require_fit(const Prompts& prompts) const;
};

/// Of the hidden layer of CoCoOp's network.
inline int64_t meta_net_width(int64_t joint_width) { return std::max<int64_t>(joint_width / 16, 1); }

/// The words that CLIP reads for each class. Throws for one that is only a number or an id, unless `are_given`.
Strings spoken_names(const HeadClasses& classes, bool are_given);

/// Prompts, filled in with the names of some classes.
class TextHead {
 public:
  /// It follows changes to the prompts' tensors. Class-specific ones must be for these classes, in this order.
  TextHead(std::shared_ptr<const Reader> reader, Prompts prompts, const Strings& names);

  /// Whether the text depends on the image, as CoCoOp's does.
  bool is_conditional() const { return prompts_.method == "cocoop"; }
  /// If it does not, the linear head that the text amounts to: [classes, joint width].
  at::Tensor weights() const;
  /// From unit embeddings. Autograd follows the prompts' tensors.
  at::Tensor logits(const at::Tensor& embeddings) const;

 private:
  Sentence with_context(const std::string& name, int64_t label) const;
  Sentence marked(Indices tokens, const std::string& name) const;

  std::shared_ptr<const Reader> reader_;
  Prompts prompts_;
  std::vector<std::vector<Packing>> texts_;  ///< For each template, or for the one context.
};

}  // namespace unseen::clip
