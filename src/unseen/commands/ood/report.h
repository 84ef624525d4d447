#pragma once

#include "unseen/commands/ood/comparison.h"
#include "unseen/commands/ood/lineup.h"

namespace unseen::ood {

/// The ranking, with its figures and the verdict.
void add_ranking(const Comparison& comparison, const Runtime& runtime, Result& result);
/// What the detectors that train took, and what their classifiers achieve.
void add_training(const Comparison& comparison, Result& result);
void add_depth(const Comparison& comparison, Result& result);
/// What the chosen detector flags in each set, its curves, its worst mistakes, and every score.
void add_chosen(const Comparison& comparison, const std::optional<double>& threshold, const Runtime& runtime,
                Result& result);
void add_left_out(const Lineup& lineup, Result& result);

}  // namespace unseen::ood
