#pragma once

#include <vector>

#include "unseen/core/tensor.h"

namespace unseen {

/// Turns scores into verdicts, from the scores of normal images that took no part in fitting or choosing. A further
/// normal image is as likely to take any rank among those as any other, so the chance that it is flagged is at most the
/// rate that is asked for, whatever the score (split conformal prediction; Vovk et al. 2005).
class Calibration {
 public:
  explicit Calibration(std::vector<double> scores = {});

  /// The fewest images that can promise that rate.
  static int64_t images_needed(double false_alarm_rate);

  const std::vector<double>& scores() const { return scores_; }
  int64_t size() const { return std::ssize(scores_); }
  bool can_promise(double false_alarm_rate) const { return size() >= images_needed(false_alarm_rate); }
  /// Scores above it are flagged. Only if `can_promise`.
  double threshold(double false_alarm_rate) const;
  /// The least false-alarm rate at which that score is flagged.
  double p_value(double score) const;

 private:
  std::vector<double> scores_;  ///< In rising order.
};

}  // namespace unseen
