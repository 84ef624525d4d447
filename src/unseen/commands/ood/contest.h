#pragma once

#include "unseen/commands/ood/scoreboard.h"

namespace unseen::ood {

/// How one entrant fared.
struct Outcome {
  double validation_auroc = 0;
  Strings at_edge;  ///< Parameters whose best value is at an end of the grid.
  Scores choosing;
  Scores scored;
};

/// Fits the entrants, leaves each with the setting that does best on `choosing`, and scores the other sets with that.
std::vector<Outcome> compete(std::vector<Entrant>& entrants, const Material& material, const Sets& choosing,
                             const Sets& scored, const Overrides& overrides, const Runtime& runtime, Strings& notes);

}  // namespace unseen::ood
