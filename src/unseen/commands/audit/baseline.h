#pragma once

#include "unseen/commands/audit/analyses.h"
#include "unseen/metrics/classification.h"

namespace unseen::audit {

/// An earlier audit of one model.
class Baseline {
 public:
  /// `typed` is its result or its folder. Throws if it is none, or if saving to `out` would replace it.
  Baseline(const std::string& typed, const fs::path& out);

  Sizes sizes() const { return Sizes::parse(sizes_); }
  uint64_t seed() const { return seed_; }
  /// Throws unless that audit will measure all that this one did, in the same way and on mostly the same images.
  void require_comparable(const Analyses& analyses) const;
  /// Adds a finding on each model, the tests, and whether any failed.
  void judge(const Analyses& analyses, const Sizes& sizes, Result& result) const;

 private:
  fs::path file_;
  std::string model_;
  bool is_probe_ = false;
  uint64_t seed_ = 0;
  Strings sizes_;
  std::map<std::string, ByImage> answers_;
  std::optional<Rate> auroc_;
  std::string outliers_;
};

/// What a result holds of one model, and a later audit compares with.
Json record_of(const Dossier& dossier, const Analyses& analyses);

}  // namespace unseen::audit
