#pragma once

#include <map>

#include "unseen/commands/shift/outcome.h"

namespace unseen::shift {

/// What two results must share for one to scale the other.
struct Setting {
  std::string strengths;  ///< How the corruptions were made, or "stored".
  std::string images;     ///< A digest of the clean images' names.
};

/// Another model's errors, which scale those of a suite of corruptions.
struct Baseline {
  /// `typed` is "alexnet", "dgcnn", a saved result or its folder. Throws unless it covers those conditions, in that
  /// setting. The first two need the data that their errors were published for.
  Baseline(const std::string& typed, const std::vector<Condition>& conditions, const Setting& setting,
           bool is_published_data);

  std::string name;
  bool is_published = false;
  double clean_error = 0;
  std::map<std::string, double> errors;  ///< For each corruption, over the severities that are run.
};

/// Adds the errors under each corruption of the suite among the outcomes, and their means.
void add_corruption_errors(const Outcomes& outcomes, const Setting& setting, const std::optional<Baseline>& baseline,
                           Result& result);

}  // namespace unseen::shift
