#pragma once

#include <vector>

#include "unseen/metrics/estimate.h"

namespace unseen {

/// What a row of logits says, against the truth. Of equal logits, the lower output ranks first.
struct Prediction {
  int64_t output = 0;
  double confidence = 0;   ///< Its softmax probability.
  int64_t truth_rank = 0;  ///< 1 if the prediction is right.
  bool tied = false;       ///< Another output has the same logit.
  double lead = 0;         ///< Of its logit over the truth's.
};

/// `logits` is [rows, outputs]. Only the `allowed` outputs compete; they are in order, and include every truth.
std::vector<Prediction> predict(const at::Tensor& logits, const Indices& truth, const Indices& allowed);

/// 1 for each row whose class is among the `top` outputs, else 0.
std::vector<double> right_within(const std::vector<Prediction>& predictions, int64_t top);

struct Rate {
  double value = 0;
  Interval interval;

  /// "81.2% to 86.0%"
  std::string range() const;
};

/// The share of rows that are `right` (0 or 1), with the Clopper-Pearson interval; widened if rows share groups.
Rate accuracy(const std::vector<double>& right, const Labels& labels);

/// `a` minus `b`, which may be negative, from their own intervals (Newcombe 1998). `correlation` is that of their
/// errors.
Rate difference(const Rate& a, const Rate& b, double correlation = 0);
/// The same for two accuracies on the same rows.
Rate paired_difference(const std::vector<double>& a, const std::vector<double>& b, const Labels& labels);

/// The mean over classes of each one's accuracy.
Rate balanced_accuracy(const std::vector<double>& right, const Labels& labels);

}  // namespace unseen
