#include "unseen/metrics/runs.h"

#include <cmath>
#include <numeric>

namespace unseen {
namespace {

/// With the uncertainty of the mean of `by_seed` added in quadrature, and kept from `least` to 1.
Rate widened(const Rate& rate, const std::vector<double>& by_seed, double least) {
  const int64_t seeds = std::ssize(by_seed);
  if (seeds < 2) return rate;
  const double reach = t_value(seeds, usual_alpha / 2) * population_deviation(by_seed) / std::sqrt(seeds - 1);
  return {rate.value,
          {std::max(rate.value - std::hypot(rate.value - rate.interval.low, reach), least),
           std::min(rate.value + std::hypot(rate.interval.high - rate.value, reach), 1.0)}};
}

}  // namespace

std::vector<double> Runs::accuracies() const {
  std::vector<double> means(right.size());
  std::ranges::transform(right, means.begin(), [](const std::vector<double>& run) { return mean_of(run).value; });
  return means;
}

std::vector<double> Runs::shares() const {
  std::vector<double> sums(right.front().size());
  for (const std::vector<double>& run : right) std::ranges::transform(sums, run, sums.begin(), std::plus());
  for (double& sum : sums) sum /= static_cast<double>(right.size());
  return sums;
}

double population_deviation(const std::vector<double>& values) {
  const std::vector<double> offsets = mean_of(values).influence;
  return std::sqrt(std::inner_product(offsets.begin(), offsets.end(), offsets.begin(), 0.0) /
                   static_cast<double>(values.size()));
}

Rate accuracy(const Runs& runs, const Labels& labels) {
  return widened(accuracy(runs.shares(), labels), runs.accuracies(), 0);
}

Rate gain(const Runs& runs, const Runs& baseline, const Labels& labels) {
  std::vector<double> gains = runs.accuracies();
  const std::vector<double> before = baseline.accuracies();
  for (size_t i = 0; i < gains.size(); ++i) gains[i] -= before[i % before.size()];
  return widened(paired_difference(runs.shares(), baseline.shares(), labels), gains, -1);
}

}  // namespace unseen
