#pragma once

#include "unseen/commands/ood/contest.h"
#include "unseen/commands/ood/lineup.h"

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
};

/// The ranking, with its figures and the verdict.
void add_ranking(const Comparison& comparison, const Runtime& runtime, Result& result);
void add_depth(const Comparison& comparison, Result& result);
/// What the chosen detector flags in each set, its curves, its worst mistakes, and every score.
void add_chosen(const Comparison& comparison, const std::optional<double>& threshold, const Runtime& runtime,
                Result& result);
void add_left_out(const Lineup& lineup, Result& result);

}  // namespace unseen::ood
