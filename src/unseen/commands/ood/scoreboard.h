#pragma once

#include "unseen/commands/ood/protocol.h"
#include "unseen/metrics/roc.h"

namespace unseen::ood {

using Sets = std::vector<Kind<Examples>>;
/// One detector's scores: a list for each set.
using Scores = std::vector<std::vector<double>>;

/// A figure of a detector on some outlier sets, with its interval.
struct Figure {
  double value = 0;
  Interval interval;
};
using Figures = std::array<Figure, detection_rate_names.size()>;

/// Measures scores on sets of which the in-distribution ones come first, and count as one.
class Scoreboard {
 public:
  /// Unless it is of the `full_spectrum`, only the first in-distribution set counts.
  Scoreboard(const Sets& sets, uint64_t seed, bool full_spectrum = true);

  /// The places of the outlier sets of one kind; or, for "", of all.
  Indices sets_of(const std::string& kind) const;
  /// `right` is of the in-distribution images, and may be empty.
  Roc roc(const Scores& scores, int64_t set, const std::vector<double>& right = {}) const;
  /// The mean over the kinds among those sets of the mean over each kind's.
  MeanAuroc auroc(const Scores& scores, const Indices& sets) const;
  /// For each set by its place, and then for each kind under its name. Intervals but AUROC's are from a bootstrap.
  std::pair<std::map<int64_t, Figures>, std::map<std::string, Figures>> figures(const Scores& scores,
                                                                                const std::vector<double>& right) const;
  /// The independent units among all rows.
  const Labels& labels() const { return *labels_; }

 private:
  /// How often each row is drawn in each resample. Groups are drawn whole, on each side apart.
  const std::vector<std::vector<uint8_t>>& resamples() const;

  Strings kinds_;
  Indices starts_;  ///< Of each set's rows, and their end.
  int64_t inlier_sets_ = 0;
  int64_t inliers_ = 0;
  std::unique_ptr<Labels> labels_;
  uint64_t seed_;
  mutable std::once_flag drawn_;
  mutable std::vector<std::vector<uint8_t>> resamples_;
};

}  // namespace unseen::ood
