#include "unseen/commands/run_scores.h"

#include "unseen/core/format.h"

namespace unseen {

Cell over_seeds(const std::vector<double>& values) {
  Cell mean = {or_null(std::reduce(values.begin(), values.end()) / std::ssize(values))};
  if (values.size() > 1 && !mean.value.is_null()) mean.deviation = population_deviation(values);
  return mean;
}

Score::Score(const Runs& runs, const Runs& baseline, const Labels& labels)
    : by_seed(runs.accuracies()),
      accuracy(unseen::accuracy(runs, labels)),
      gain(unseen::gain(runs, baseline, labels)) {}

Score::Score(const std::vector<Score>& sets) : by_seed(sets.front().by_seed.size()) {
  const auto count = static_cast<double>(sets.size());
  const auto add = [&](Rate& sum, const Rate& rate) {
    sum = {sum.value + rate.value / count,
           {sum.interval.low + rate.interval.low / count, sum.interval.high + rate.interval.high / count}};
  };
  for (const Score& set : sets) {
    add(accuracy, set.accuracy);
    add(gain, set.gain);
    for (size_t i = 0; i < by_seed.size(); ++i) by_seed[i] += set.by_seed[i] / count;
  }
}

Json Score::values() const {
  return {{"accuracy", accuracy.value},
          {"interval", accuracy.interval},
          {"deviation", population_deviation(by_seed)},
          {"runs", by_seed},
          {"gain", gain.value},
          {"gain_interval", gain.interval}};
}

std::string Score::against(const std::string& baseline) const {
  return sformat("{:.1f} points {} {} (95% interval {:+.1f} to {:+.1f})", 100 * std::abs(gain.value),
                 gain.value < 0 ? "below" : "above", baseline, 100 * gain.interval.low, 100 * gain.interval.high);
}

Series loss_series(const std::string& name, const std::vector<double>& losses) {
  constexpr size_t most_points = 50;
  const size_t run = (losses.size() + most_points - 1) / most_points;
  Series series = {.name = name};
  for (size_t first = 0; first < losses.size(); first += run) {
    const size_t end = std::min(first + run, losses.size());
    series.add(end, {mean_of({losses.begin() + first, losses.begin() + end}).value});
  }
  return series;
}

}  // namespace unseen
