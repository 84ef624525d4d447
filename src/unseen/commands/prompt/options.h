#pragma once

#include "unseen/commands/context.h"

namespace unseen::prompt {

/// How CoOp and CoCoOp are trained. A zero stands for the papers' own value.
struct LearningOptions {
  int64_t context = 0;
  std::string init;
  std::string position = "end";
  bool class_specific = false;
  int64_t epochs = 0;
  int64_t steps = 0;
  int64_t batch_size = 0;
  double lr = 0.002;
  int64_t views = 0;

  void describe(Fields& fields);
};

struct PromptOptions {
  Strings methods;
  std::string protocol = "few-shot";
  Strings targets;
  int64_t shots = 16;
  int64_t seeds = 3;
  std::string load;
  LearningOptions learning;
  Inputs inputs;

  void describe(Fields& fields);
  bool halves_classes() const { return protocol == "base-to-new"; }
  bool has_targets() const { return protocol == "cross-dataset" || protocol == "domain-generalization"; }
};

}  // namespace unseen::prompt
