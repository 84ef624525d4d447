#pragma once

#include "unseen/commands/audit/analyses.h"

namespace unseen::audit {

constexpr const char* plain_accuracy = "accuracy";
constexpr const char* corrupted_accuracy = "accuracy under corruption";
inline std::string accuracy_on(const std::string& set) { return "accuracy on " + set; }

/// An accuracy, image by image, which lets two models be compared on the images that both were given.
struct Measure {
  std::string name;
  ByImage answers;
  const Catalog* images = nullptr;  ///< For their groups.
};

std::vector<Measure> measures_of(const Dossier& dossier, const Analyses& analyses);

/// A name as a saved result spells it.
inline std::string stored(const std::string& name) { return Json::parse(dump_json(name)); }

/// The answers of several models on the images that all of them have.
struct Paired {
  /// If the `others` `are_stored`, so are their names.
  Paired(const Measure& first, const std::vector<const ByImage*>& others, bool are_stored);

  std::vector<std::vector<double>> answers;
  Labels labels = Labels({});
};

}  // namespace unseen::audit
