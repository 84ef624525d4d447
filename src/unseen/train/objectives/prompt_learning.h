#pragma once

#include "unseen/models/clip/text_head.h"
#include "unseen/train/objective.h"

/// CoOp (Zhou et al. 2022, arXiv:2109.01134) and CoCoOp (Zhou et al. 2022, arXiv:2203.05557).
namespace unseen::clip {

struct ContextStart {
  std::string method = "coop";
  std::string position = "end";
  Indices phrase;       ///< The tokens whose embeddings it starts from; or else it starts at random,
  int64_t length = 16;  ///< with this many.
  bool is_class_specific = false;
};

/// With tensors that are on the reader's device, and ask for their gradients.
Prompts new_prompts(const ContextStart& start, const Reader& reader, int64_t classes, uint64_t seed);

/// The cross-entropy of the head, whose prompts' `tensors` are all that is trained. `views`, if given, is [views, rows,
/// width]: embeddings of each row, from which one is drawn in place of running the model.
std::unique_ptr<Objective> prompt_learning(TextHead head, NamedTensors tensors, Indices labels, at::Tensor views,
                                           uint64_t seed);

/// The authors' learning rate: one epoch at 1e-5, and then a cosine that moves once an epoch.
double coop_rate(double highest, int64_t epoch, int64_t epochs);

}  // namespace unseen::clip
