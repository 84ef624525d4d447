#pragma once

#include <string>
#include <vector>

#include "unseen/commands/context.h"
#include "unseen/metrics/separability.h"

namespace unseen {

/// A set of classes that is scored by itself: all of them, or the unseen or the seen ones.
struct ScoredClasses {
  std::string name;  ///< Empty, "unseen" or "seen".
  Indices rows;      ///< Among the features.
  Catalog catalog;   ///< Of those rows.
  Separability scores;
};

/// The Result of `unseen layers`. The first of `parts` is the one that names the best layer. `data` gives the
/// thumbnails, and may be null.
Result report_layers(const Features& features, const std::vector<ScoredClasses>& parts, const Dataset* data,
                     const Context& context);

/// A sample of the part's images on the first two principal components of each layer.
Scatter pca_scatter(const Features& features, const ScoredClasses& part, const Dataset* data, const Context& context);

}  // namespace unseen
