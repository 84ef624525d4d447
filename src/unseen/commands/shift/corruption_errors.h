#pragma once

#include <map>

#include "unseen/commands/shift/outcome.h"

namespace unseen::shift {

/// Another model's errors, which scale those of a suite of corruptions.
struct Baseline {
  /// `typed` is "alexnet", a saved result or its folder. Throws unless it covers those conditions and classes.
  Baseline(const std::string& typed, const std::vector<Condition>& conditions, const Catalog& clean, bool is_imagenet);

  std::string name;
  double clean_error = 0;
  std::map<std::string, double> errors;  ///< For each corruption, over the severities that are run.
  Strings notes;
};

/// Adds the errors under each corruption of the suite among the outcomes, and their means.
void add_corruption_errors(const Outcomes& outcomes, const std::optional<Baseline>& baseline, Result& result);

}  // namespace unseen::shift
