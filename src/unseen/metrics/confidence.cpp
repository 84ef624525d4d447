#include "unseen/metrics/confidence.h"

#include <numeric>

namespace unseen {
namespace {

constexpr int64_t bin_count = 15;
constexpr int64_t draws = 400;

using Numbers = std::vector<double>;

Numbers confidences_of(const std::vector<Prediction>& predictions) {
  Numbers confidences(predictions.size());
  std::ranges::transform(predictions, confidences.begin(), &Prediction::confidence);
  return confidences;
}

/// The value that has that many below it.
double ranked(Numbers values, int64_t below) {
  if (below >= std::ssize(values)) return HUGE_VAL;
  std::ranges::nth_element(values, values.begin() + below);
  return values[below];
}

int64_t bin_of(double confidence) {
  return std::clamp<int64_t>(static_cast<int64_t>(std::ceil(confidence * bin_count)) - 1, 0, bin_count - 1);
}

double calibration_error(const Numbers& confidences, const Numbers& right) {
  std::array<double, bin_count> gaps{};
  for (size_t i = 0; i < right.size(); ++i) gaps[bin_of(confidences[i])] += confidences[i] - right[i];
  return std::transform_reduce(gaps.begin(), gaps.end(), 0.0, std::plus(), [](double gap) { return std::abs(gap); }) /
         static_cast<double>(right.size());
}

double thresholded(const Numbers& clean, const Numbers& right, const Numbers& others) {
  const int64_t wrong = std::ranges::count(right, 0);
  // With no mistake to go by, the least confidence that was seen is all that is known to be safe.
  const double threshold = ranked(clean, wrong);
  return static_cast<double>(std::ranges::count_if(others, [&](double value) { return value >= threshold; })) /
         static_cast<double>(others.size());
}

}  // namespace

Reliability::Reliability(const std::vector<Prediction>& predictions, const Labels& labels, uint64_t seed) {
  const Numbers confidences = confidences_of(predictions);
  const Numbers right = right_within(predictions, 1);
  for (int64_t bin = 0; bin < bin_count; ++bin) {
    const Indices rows = indices_where(labels.size(), [&](int64_t row) { return bin_of(confidences[row]) == bin; });
    if (rows.empty()) continue;
    bins.push_back({std::ssize(rows), mean_of(gathered(confidences, rows)).value,
                    accuracy(gathered(right, rows), labels.subset(rows))});
  }
  confidence = mean_of(confidences).value;
  error = calibration_error(confidences, right);

  Numbers halved(right.size());  // Between 0 and 1, as an Estimate is.
  std::ranges::transform(confidences, right, halved.begin(),
                         [](double sure, double is) { return (1 + sure - is) / 2; });
  const Estimate gap = mean_of(halved);
  const Interval interval = confidence_interval(gap, labels);
  excess = {2 * gap.value - 1, {2 * interval.low - 1, 2 * interval.high - 1}};

  QuickRandom random(seed, "calibrated");
  Numbers errors(draws);
  Numbers outcomes(right.size());
  for (double& drawn : errors) {
    std::ranges::transform(confidences, outcomes.begin(), [&](double sure) { return random.between(0, 1) < sure; });
    drawn = calibration_error(confidences, outcomes);
  }
  // Those draws are independent, and the rows of a group are not.
  const double design_effect = sampling_variance(gap.influence, labels) /
                               std::max(sampling_variance(gap.influence, Labels(labels.classes)), 1e-18);
  chance_error = ranked(errors, draws * 95 / 100) * std::sqrt(std::max(design_effect, 1.0));
}

double thresholded_share(const std::vector<Prediction>& clean, const Numbers& right,
                         const std::vector<Prediction>& others) {
  return thresholded(confidences_of(clean), right, confidences_of(others));
}

Rate thresholded_confidence(const std::vector<Prediction>& clean, const Numbers& right,
                            const std::vector<Prediction>& others, uint64_t seed) {
  const Numbers known = confidences_of(clean);
  const Numbers unknown = confidences_of(others);
  QuickRandom random(seed, "thresholded confidence");
  const auto resample = [&](int64_t count) {
    Indices rows(count);
    std::ranges::generate(rows, [&] { return random.below(count); });
    return rows;
  };
  Numbers estimates(draws);
  for (double& estimate : estimates) {
    const Indices rows = resample(std::ssize(known));
    estimate =
        thresholded(gathered(known, rows), gathered(right, rows), gathered(unknown, resample(std::ssize(unknown))));
  }
  const double value = thresholded(known, right, unknown);
  // A bootstrap of a share that is at 0 or 1 has no width.
  const Interval exact =
      clopper_pearson(value * static_cast<double>(unknown.size()), static_cast<double>(unknown.size()));
  return {value,
          {std::min(ranked(estimates, draws / 40), exact.low),
           std::max(ranked(estimates, draws - 1 - draws / 40), exact.high)}};
}

Indices suspected_labels(const std::vector<Prediction>& predictions) {
  const int64_t count = std::ssize(predictions);
  const Indices right = indices_where(count, [&](int64_t row) { return predictions[row].truth_rank == 1; });
  if (2 * std::ssize(right) <= count) return {};
  const double least = ranked(confidences_of(gathered(predictions, right)), std::ssize(right) / 4);
  Indices rows = indices_where(count, [&](int64_t row) {
    return predictions[row].lead >= std::log(100) && predictions[row].confidence >= least;
  });
  std::ranges::stable_sort(rows, std::greater(), [&](int64_t row) { return predictions[row].lead; });
  return rows;
}

}  // namespace unseen
