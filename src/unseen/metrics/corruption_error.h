#pragma once

#include <vector>

namespace unseen {

/// A model's error under one corruption, over its severities; and that on the same samples when they are clean.
struct CorruptionError {
  double corrupted = 0;
  double clean = 0;
};

/// One model's errors over another's (Hendrycks and Dietterich 2019). NaN where the baseline's is not positive.
struct ScaledErrors {
  /// `as_printed` rounds the errors, then their ratios, then the means, to three decimals, as ModelNet-C's tables do.
  ScaledErrors(const std::vector<CorruptionError>& own, const std::vector<CorruptionError>& baseline,
               bool as_printed = false);

  std::vector<double> ce;
  std::vector<double> relative_ce;  ///< Of what the corruption adds to the error.
  double mce = 0;
  double relative_mce = 0;
};

}  // namespace unseen
