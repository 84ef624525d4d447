#include "unseen/metrics/estimate.h"

#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>
#include <numeric>

namespace unseen {

double t_value(int64_t units, double tail) {
  return quantile(complement(boost::math::students_t(static_cast<double>(std::max<int64_t>(units - 1, 1))), tail));
}

Estimate mean_of(std::vector<double> scores) {
  const double mean = std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(scores.size());
  for (double& score : scores) score -= mean;
  return {mean, std::move(scores)};
}

double sampling_variance(const std::vector<double>& influence, const Labels& labels) {
  std::vector<double> by_group(labels.group_count);
  for (int64_t row = 0; row < labels.size(); ++row) by_group[labels.groups[row]] += influence[row];
  const auto groups = static_cast<double>(labels.group_count);
  const double squares = std::inner_product(by_group.begin(), by_group.end(), by_group.begin(), 0.0);
  return squares * groups / std::max(groups - 1, 1.0) / std::pow(labels.size(), 2);
}

Interval clopper_pearson(double successes, double trials, double alpha) {
  const double failures = trials - successes;
  constexpr double negligible = 1e-6;
  return {successes < negligible ? 0 : boost::math::ibeta_inv(successes, failures + 1, alpha / 2),
          failures < negligible ? 1 : boost::math::ibetac_inv(successes + 1, failures, alpha / 2)};
}

Interval confidence_interval(const Estimate& estimate, const Labels& labels, double alpha) {
  const double p = std::clamp(estimate.value, 0.0, 1.0);
  const double few_groups = t_value(labels.group_count, alpha / 2) / t_value(labels.size(), alpha / 2);
  const double variance = sampling_variance(estimate.influence, labels) * few_groups * few_groups;
  constexpr double tiny = 1e-9;
  const bool at_an_end = p * (1 - p) < tiny;
  const double trials = at_an_end || labels.group_count < 2 ? static_cast<double>(labels.group_count)
                                                            : p * (1 - p) / std::max(variance, tiny);
  const Interval interval = clopper_pearson(p * trials, trials, alpha);
  const double extra = t_value(labels.size(), alpha / 2) * std::sqrt(estimate.extra_variance);
  return {std::max(p - std::hypot(p - interval.low, extra), 0.0),
          std::min(p + std::hypot(interval.high - p, extra), 1.0)};
}

Ranking rank(const std::vector<Estimate>& estimates, const Labels& labels) {
  const int64_t count = std::ssize(estimates);
  const int64_t best = std::ranges::max_element(estimates, {}, &Estimate::value) - estimates.begin();
  const double threshold =
      t_value(labels.group_count, usual_alpha / static_cast<double>(std::max<int64_t>(count - 1, 1)));
  const auto is_tied = [&](int64_t other) {
    std::vector<double> difference(labels.size());
    std::ranges::transform(estimates[best].influence, estimates[other].influence, difference.begin(), std::minus());
    const double variance =
        sampling_variance(difference, labels) + estimates[best].extra_variance + estimates[other].extra_variance;
    return estimates[best].value - estimates[other].value <= threshold * std::sqrt(variance) + 1e-12;
  };
  return {best, indices_where(count, is_tied)};
}

}  // namespace unseen
