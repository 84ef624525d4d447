#pragma once

#include "unseen/commands/prompt/task.h"
#include "unseen/models/clip/text_head.h"
#include "unseen/train/run_folder.h"

namespace unseen::prompt {

/// CLIP's two towers, on the run's device.
struct Towers {
  std::unique_ptr<NativeModel> image;
  std::shared_ptr<const clip::Reader> reader;

  /// The projection of each image that can be read.
  Features look_at(const Dataset& data, const std::string& name, const Context& context) const;
};

/// What one run learned, and how.
struct Learned {
  clip::Prompts prompts;
  Json settings = Json::object();
  std::vector<double> losses;
};

/// A logistic regression on the projections, whose penalty is searched for as CoOp's authors do.
Learned fit_probe(const Draw& draw, const Towers& towers, const Context& context);

/// One run of CoOp or CoCoOp.
struct ContextRun {
  std::string method;
  const PromptOptions& options;
  const Classes& classes;
  const Towers& towers;

  /// Throws now for a prompt that would be too long for these classes.
  void check(const Classes& others) const;
  /// It resumes from `folder`, unless that is empty. `task` is shown as it goes.
  Learned operator()(const Draw& draw, const fs::path& folder, const std::string& task, const Context& context) const;
};

}  // namespace unseen::prompt
