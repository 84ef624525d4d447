#pragma once

#include "unseen/commands/multimodal/runs.h"

namespace unseen::multimodal {

/// The scores of each objective and of each part, and the predicted masks.
void report_scores(const MultimodalOptions& options, const Plan& plan, const std::vector<Outcome>& outcomes,
                   Result& result);

/// How each term of the loss, and its matching accuracy, went.
void report_training(const std::vector<Outcome>& outcomes, Result& result);

}  // namespace unseen::multimodal
