#pragma once

#include <vector>

#include "unseen/core/interval.h"
#include "unseen/metrics/labels.h"

namespace unseen {

/// The share of samples on which an interval or a test may mislead.
constexpr double usual_alpha = 0.05;

/// A score between 0 and 1, with what is needed to say how far it could be from the score on another sample.
struct Estimate {
  double value = 0;
  /// Each row's pull on the score: to first order, the sampling error is the mean of these. They sum to zero.
  std::vector<double> influence;
  /// Variance that does not come through the rows, such as that of a search with several near-equal outcomes.
  double extra_variance = 0;
};

/// The t value that is exceeded with that probability, when a variance is estimated from `units`.
double t_value(int64_t units, double tail);

/// The mean of one score per row.
Estimate mean_of(std::vector<double> scores);

/// The variance of the mean of `influence`, with groups as the independent units.
double sampling_variance(const std::vector<double>& influence, const Labels& labels);

/// The exact binomial interval (Clopper and Pearson 1934). The counts need not be whole.
Interval clopper_pearson(double successes, double trials, double alpha = usual_alpha);

/// Clopper-Pearson at the number of trials that would give the estimate's own variance (Korn and Graubard 1998), so
/// that it stays within [0, 1] and keeps a width at the ends. The extra variance then widens each side.
Interval confidence_interval(const Estimate& estimate, const Labels& labels, double alpha = usual_alpha);

/// Which of several scores on the same rows is the largest, and which cannot be told from it.
struct Ranking {
  int64_t best = 0;
  Indices tied;  ///< In order, the best included.
};

/// One-sided paired t-tests against the best at 5% in all, shared among the comparisons (Bonferroni).
Ranking rank(const std::vector<Estimate>& estimates, const Labels& labels);

}  // namespace unseen
