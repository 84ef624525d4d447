#pragma once

#include "unseen/commands/ood/scoreboard.h"

namespace unseen::ood {

/// How one entrant fared.
struct Outcome {
  double validation_auroc = 0;
  Strings at_edge;  ///< Parameters whose best value is at an end of the grid.
  Scores choosing;
  Scores scored;
  std::vector<NamedTensors> extras;  ///< Of each scored set, for an entrant that competes alone.
  Json training;                     ///< Null unless it trains.
  std::vector<double> right;         ///< Of its own classifier, if it has one; as `Comparison::right`.
};

/// The mean share of the network's arithmetic that it ran on a scored set; NaN unless it stops early.
inline double computed_share(const Outcome& outcome, size_t set) {
  const bool stops_early = set < outcome.extras.size() && outcome.extras[set].contains("computed");
  return stops_early ? outcome.extras[set].at("computed").mean().item<double>() : NAN;
}

/// Fits the entrants, leaves each with the setting that does best on `choosing`, and scores the other sets with that.
/// One that has no settings yet gets its grid.
std::vector<Outcome> compete(std::vector<Entrant>& entrants, const Material& material, const Sets& choosing,
                             const Sets& scored, const Overrides& overrides, const Runtime& runtime, Strings& notes);

}  // namespace unseen::ood
