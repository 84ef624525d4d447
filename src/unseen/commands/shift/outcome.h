#pragma once

#include "unseen/commands/shift/depth.h"

namespace unseen::shift {

/// A shifted image that is judged wrongly and, if it is a copy, was judged rightly when clean.
struct Mistake {
  std::string name;
  std::string label;
  Prediction prediction;
  std::string clean_name;  ///< Empty if it is no copy.
  Prediction clean_prediction;
};

/// What is kept of a comparison once the shifted features are gone.
struct Outcome {
  Outcome(const ShiftedSet& set, const Comparison& comparison, const Judge& judge, const Indices& allowed);

  std::string name;
  Condition condition;
  bool is_generated = false;
  Gap gap;
  Json values;
  Strings notes;  ///< On the images that the pass skipped.

  SharedRun clean;
  Indices clean_rows;         ///< For copies, that of each image,
  std::vector<double> right;  ///< and whether it was judged rightly.

  ByImage answers;  ///< Unless the set is one of a suite.
  std::optional<Depth> depth;
  std::vector<Mistake> mistakes;  ///< The most confident.
};

using Outcomes = std::vector<Outcome>;

/// Those that were followed through the layers, the largest gap first.
std::vector<const Outcome*> worst_first(const Outcomes& outcomes);

}  // namespace unseen::shift
