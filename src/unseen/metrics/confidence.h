#pragma once

#include "unseen/metrics/classification.h"

/// What a classifier's confidence is worth, and what it can tell without labels.
namespace unseen {

/// Over 15 bins of equal width (Guo et al. 2017).
struct Reliability {
  struct Bin {
    int64_t rows = 0;
    double confidence = 0;
    Rate accuracy;
  };

  Reliability(const std::vector<Prediction>& predictions, const Labels& labels, uint64_t seed);

  std::vector<Bin> bins;  ///< Those that hold any row.
  double confidence = 0;  ///< The mean.
  Rate excess;            ///< Of that over the accuracy.
  double error = 0;       ///< The expected calibration error.
  /// What a perfectly calibrated classifier with these confidences stays below on 95% of samples of this size.
  double chance_error = 0;
};

/// Average thresholded confidence (Garg et al. 2022): the share of `others` that reach the confidence which as many
/// `clean` predictions reach as are `right`.
double thresholded_share(const std::vector<Prediction>& clean, const std::vector<double>& right,
                         const std::vector<Prediction>& others);

/// That share with an interval, which is from a bootstrap of both sets and knows nothing of the bias.
Rate thresholded_confidence(const std::vector<Prediction>& clean, const std::vector<double>& right,
                            const std::vector<Prediction>& others, uint64_t seed);

/// The rows whose label a classifier contradicts, at odds of 100 to 1 and more confidently than it gives a quarter of
/// its right answers; the surest first. None if it is wrong on most rows, and so no witness.
Indices suspected_labels(const std::vector<Prediction>& predictions);

}  // namespace unseen
