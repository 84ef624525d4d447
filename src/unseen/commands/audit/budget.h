#pragma once

#include <chrono>

#include "unseen/commands/audit/analyses.h"

namespace unseen::audit {

/// Fits an audit into a time. The leading rank's clock decides for all.
class Budget {
 public:
  Budget(double seconds, Ranks ranks) : seconds_(seconds), ranks_(std::move(ranks)) {}

  /// Times the models on a few images, and gives the sizes of all but the corruptions.
  Sizes plan(const Analyses& analyses);
  /// Corrupts more and more images while there is time, which makes up for any error of the plan.
  void spend_on_corruptions(Analyses& analyses, Sizes& sizes) const;

  double elapsed() const;

 private:
  double seconds_of(const std::function<void()>& work) const;

  double seconds_;
  Ranks ranks_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double per_image_ = 0;  ///< Through all the models, if nothing is cached.
};

}  // namespace unseen::audit
