#pragma once

#include "unseen/metrics/runs.h"
#include "unseen/report/result.h"

/// What the reports of commands that train have in common.
namespace unseen {

/// The mean, with the deviation if there are several values. Empty if one is NaN.
Cell over_seeds(const std::vector<double>& values);

/// A method's accuracy over seeds, beside that of a baseline.
struct Score {
  Score(const Runs& runs, const Runs& baseline, const Labels& labels);
  /// The mean over several sets. Its intervals hold however the sets' errors are correlated.
  explicit Score(const std::vector<Score>& sets);

  Cell cell() const { return over_seeds(by_seed); }
  Json values() const;
  /// Whether the gain, or the loss, is more than the choice of images and seeds could explain.
  bool is_clear() const { return gain.interval.low > 0 || gain.interval.high < 0; }
  /// "4.1 points above X (95% interval +0.3 to +7.9)"
  std::string against(const std::string& baseline) const;

  std::vector<double> by_seed;
  Rate accuracy;
  Rate gain;
};

/// The losses of a run, as the means of at most 50 stretches.
Series loss_series(const std::string& name, const std::vector<double>& losses);

}  // namespace unseen
