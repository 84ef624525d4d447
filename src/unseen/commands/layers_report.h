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
Result report_layers(const Features& features, const std::vector<ScoredClasses>& parts,
                     const std::shared_ptr<Dataset>& data, const Runtime& runtime);

/// The part's scores as a Result holds them: `layers`, `best_layer` and the rest.
Json score_values(const ScoredClasses& part, const std::vector<LayerFeatures>& layers);
/// One index, with its interval, from an entry of those `layers`; and from the layer where it is highest.
Cell layer_score(const Json& layer, const std::string& index);
Cell best_score(const Json& scores, const std::string& index);

std::string ceiling_note(const std::string& classes, double ceiling);

/// A layer's name, short enough for an axis.
std::string layer_tick(const std::string& name);

/// A sample of the part's images on the first two principal components of each layer.
Section scatter_section(const Features& features, const ScoredClasses& part, const std::shared_ptr<Dataset>& data,
                        const Runtime& runtime);

}  // namespace unseen
