#include "unseen/metrics/conformal.h"

#include <cmath>

namespace unseen {
namespace {

constexpr double slack = 1 + 1e-12;  // So that 20 times 0.05 is 1, however it rounds.

}  // namespace

Calibration::Calibration(std::vector<double> scores) : scores_(std::move(scores)) { std::ranges::sort(scores_); }

int64_t Calibration::images_needed(double false_alarm_rate) {
  return std::max<int64_t>(static_cast<int64_t>(std::ceil(std::min(1 / (false_alarm_rate * slack), 1e15))) - 1, 1);
}

double Calibration::threshold(double false_alarm_rate) const {
  TORCH_CHECK(can_promise(false_alarm_rate));
  const auto ranks = static_cast<int64_t>(false_alarm_rate * slack * (size() + 1));
  return scores_[size() - std::clamp<int64_t>(ranks, 1, size())];
}

double Calibration::p_value(double score) const {
  return (scores_.end() - std::ranges::lower_bound(scores_, score) + 1.0) / (size() + 1.0);
}

}  // namespace unseen
