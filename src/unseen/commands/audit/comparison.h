#pragma once

#include "unseen/commands/audit/analyses.h"
#include "unseen/metrics/classification.h"

namespace unseen::audit {

/// An accuracy, image by image, which lets two models be compared on the images that both were given.
struct Measure {
  std::string name;  ///< "accuracy", "accuracy under corruption", "accuracy on NAME".
  ByImage answers;
  const Catalog* images = nullptr;  ///< For their groups.
};

std::vector<Measure> measures_of(const Dossier& dossier, const Analyses& analyses);

/// An earlier audit of one model.
class Baseline {
 public:
  /// `typed` is its result or its folder. Throws if it is none, or if saving to `out` would replace it.
  Baseline(const std::string& typed, const fs::path& out);

  Sizes sizes() const { return Sizes::parse(sizes_); }
  uint64_t seed() const { return seed_; }
  /// Throws unless most of the images that it was tested on are among those.
  void require_images_of(const Catalog& tested) const;
  /// Adds a finding on each model, the tests, and whether any failed.
  void judge(const Analyses& analyses, const Sizes& sizes, Result& result) const;

 private:
  fs::path file_;
  std::string model_;
  uint64_t seed_ = 0;
  Strings sizes_;
  std::map<std::string, ByImage> answers_;
  std::optional<Rate> auroc_;
  std::string outliers_;
};

/// What a result holds of one model, and a later audit compares with.
Json record_of(const Dossier& dossier, const Analyses& analyses);

/// Adds the table of several models, and the finding that says which is best.
void add_side_by_side(const Analyses& analyses, Result& result);

}  // namespace unseen::audit
