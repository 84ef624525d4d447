#pragma once

#include "unseen/commands/prompt/learning.h"
#include "unseen/metrics/runs.h"

namespace unseen::prompt {

/// The runs of one method, and how they did.
struct Entry {
  std::string method;
  std::vector<Learned> runs;
  std::vector<Runs> by_set;
  Strings unknown;  ///< The sets with classes that a probe has no output for, and that zero-shot therefore answered.
};

/// Runs the image tower once over each test set, and then tries prompts on them.
class Examiner {
 public:
  Examiner(const Task& task, const Towers& towers, const clip::Prompts& zero_shot, const Context& context);

  /// Adds the run to the entry.
  void examine(Learned run, Entry& entry) const;

  std::vector<Features> features;  ///< For each set.

 private:
  at::Tensor logits(const clip::Prompts& prompts, size_t set) const;

  const Task& task_;
  const Towers& towers_;
  const clip::Prompts& zero_shot_;
  const Runtime& runtime_;
};

/// For each of those classes, its place among the prompts' own; or nothing, if one is not among them.
Indices places_in(const clip::Prompts& prompts, const Classes& classes);

}  // namespace unseen::prompt
