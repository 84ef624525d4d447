#include "unseen/metrics/classification.h"

#include <cmath>

#include "unseen/core/format.h"

namespace unseen {
namespace {

/// The least interval that covers both.
Interval hull(const Interval& a, const Interval& b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

}  // namespace

std::string Rate::range() const { return sformat("{} to {}", percent(interval.low), percent(interval.high)); }

std::vector<Prediction> predict(const at::Tensor& logits, const Indices& truth, const Indices& allowed) {
  std::vector<Prediction> predictions;
  for (int64_t row = 0; row < logits.size(0); ++row) {
    const std::span<const float> values = elements<float>(logits).subspan(row * logits.size(1), logits.size(1));
    const auto order = [&](int64_t output) { return std::pair(-values[output], output); };
    Prediction& prediction = predictions.emplace_back(Prediction{.output = std::ranges::min(allowed, {}, order)});
    double total = 0;
    for (const int64_t output : allowed) {
      total += std::exp(values[output] - values[prediction.output]);
      if (order(output) <= order(truth[row])) ++prediction.truth_rank;
      if (output != prediction.output && values[output] == values[prediction.output]) prediction.tied = true;
    }
    prediction.confidence = 1 / total;
    prediction.lead = values[prediction.output] - values[truth[row]];
  }
  return predictions;
}

std::vector<double> right_within(const std::vector<Prediction>& predictions, int64_t top) {
  std::vector<double> flags(predictions.size());
  std::ranges::transform(predictions, flags.begin(), [&](const Prediction& row) { return row.truth_rank <= top; });
  return flags;
}

Rate accuracy(const std::vector<double>& right, const Labels& labels) {
  const Estimate share = mean_of(right);
  const auto count = static_cast<double>(labels.size());
  const Interval exact = clopper_pearson(std::round(share.value * count), count);
  return {share.value, labels.group_count == labels.size() ? exact : hull(exact, confidence_interval(share, labels))};
}

Rate difference(const Rate& a, const Rate& b, double correlation) {
  const auto reach = [&](double x, double y) {
    return std::sqrt(std::max(x * x - 2 * correlation * x * y + y * y, 0.0));
  };
  const double gap = a.value - b.value;
  return {gap,
          {gap - reach(a.value - a.interval.low, b.interval.high - b.value),
           gap + reach(a.interval.high - a.value, b.value - b.interval.low)}};
}

Rate paired_difference(const std::vector<double>& a, const std::vector<double>& b, const Labels& labels) {
  const auto variance = [&](const std::vector<double>& scores) {
    return sampling_variance(mean_of(scores).influence, labels);
  };
  std::vector<double> changes(a.size());
  std::ranges::transform(a, b, changes.begin(), std::minus());
  const double scale = std::sqrt(variance(a) * variance(b));
  const double covariance = (variance(a) + variance(b) - variance(changes)) / 2;
  // Newcombe's continuity correction, without which answers that all agree would leave the interval no width.
  const auto units = static_cast<double>(labels.group_count);
  const double corrected = std::max(covariance - 0.5 / (units * std::max(units - 1, 1.0)), std::min(covariance, 0.0));
  return difference(accuracy(a, labels), accuracy(b, labels), scale > 0 ? corrected / scale : 0);
}

Rate balanced_accuracy(const std::vector<double>& right, const Labels& labels) {
  // A weighted mean, in which every class has the same total weight.
  const Indices sizes = labels.class_sizes();
  const auto count = static_cast<double>(labels.size());
  std::vector<double> weights;
  Estimate mean;
  double squared_weights = 0;
  for (int64_t row = 0; row < labels.size(); ++row) {
    const double weight =
        weights.emplace_back(count / static_cast<double>(labels.class_count * sizes[labels.classes[row]]));
    mean.value += weight * right[row] / count;
    squared_weights += weight * weight;
  }
  mean.value = std::min(mean.value, 1.0);
  for (int64_t row = 0; row < labels.size(); ++row) mean.influence.push_back(weights[row] * (right[row] - mean.value));
  // A small class that happens to be all right or all wrong shows no variance, so Kish's effective size is a floor.
  const double effective = count * count / squared_weights;
  return {mean.value, hull(clopper_pearson(mean.value * effective, effective), confidence_interval(mean, labels))};
}

}  // namespace unseen
