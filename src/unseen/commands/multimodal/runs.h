#pragma once

#include "unseen/commands/context.h"
#include "unseen/commands/multimodal/plan.h"
#include "unseen/train/run_folder.h"

namespace unseen::multimodal {

/// The test frames that the report shows.
Indices shown_rows(const Plan& plan);

/// What came of one objective.
struct Outcome {
  std::string objective;
  /// For each image, one for each seed; none if it was not tested.
  std::array<std::vector<at::Tensor>, images.size()> confusions;
  /// Of the first seed: each stage by name, and the parts that it sees in the shown frames.
  std::vector<std::pair<std::string, Journal>> stages;
  std::vector<at::Tensor> predictions;
};

/// Trains and tests every objective with every seed. Says in the result where the encoders were saved, and in which
/// precision they ran.
std::vector<Outcome> run_all(const MultimodalOptions& options, const Plan& plan,
                             std::span<const Checkpoint> checkpoints, const Context& context, Result& result);

/// What the two image encoders start as.
std::vector<Checkpoint> open_encoders(const MultimodalOptions& options, const Context& context);

}  // namespace unseen::multimodal
