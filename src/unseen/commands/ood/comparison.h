#pragma once

#include "unseen/commands/ood/contest.h"

namespace unseen::ood {

/// One detector at one layer.
struct DepthPoint {
  std::string detector;
  std::string layer;
  Setting setting;
  double validation_auroc = 0;
  std::map<std::string, Figure> aurocs;  ///< "near" and "far".
};

/// All that a comparison found.
struct Comparison {
  std::vector<Entrant> entrants;
  std::vector<Outcome> outcomes;
  int64_t chosen = 0;
  Sets choosing;
  Sets scored;
  Examples calibration;
  std::vector<double> calibration_scores;  ///< The chosen detector's.
  std::vector<double> right;               ///< Of the scored in-distribution images; empty if that is not known.
  std::vector<DepthPoint> depth;           ///< Shallowest first.

  /// Of that entrant's own classifier, or else of the head.
  const std::vector<double>& right_of(int64_t entrant) const {
    return outcomes[entrant].right.empty() ? right : outcomes[entrant].right;
  }
  /// Has further entrants compete. Only the one that leads so far keeps its state.
  void add(std::vector<Entrant> newcomers, const Material& material, const Overrides& overrides, const Runtime& runtime,
           Strings& notes);
};

/// Fits and tunes, at every other layer, those of its entrants that suit any.
std::vector<DepthPoint> compare_layers(const Comparison& comparison, const Material& material, Overrides overrides,
                                       const Runtime& runtime);

}  // namespace unseen::ood
