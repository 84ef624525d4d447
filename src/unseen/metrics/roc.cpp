#include "unseen/metrics/roc.h"

#include <cmath>

#include "unseen/core/error.h"

namespace unseen {

Roc::Roc(const std::vector<double>& inliers, const std::vector<double>& outliers, const std::vector<double>& right)
    : inliers_(std::ssize(inliers)), outliers_(std::ssize(outliers)), knows_classes_(!right.empty()) {
  if (inliers.empty() || outliers.empty())
    throw Error("", "there are no scores on one side", "give both in-distribution images and outliers");
  std::vector<std::pair<double, Row>> scored;
  scored.reserve(inliers.size() + outliers.size());
  for (int32_t i = 0; i < inliers_; ++i) scored.emplace_back(inliers[i], Row{i, false, knows_classes_ && right[i] > 0});
  for (int32_t i = 0; i < outliers_; ++i) scored.emplace_back(outliers[i], Row{i, true});
  if (std::ranges::any_of(scored, [](const auto& row) { return std::isnan(row.first); }))
    throw Error("", "a score is NaN", "leave those rows out; they cannot be ranked");
  std::ranges::sort(scored, std::greater(), &std::pair<double, Row>::first);
  for (size_t i = 0; i < scored.size(); ++i)
    rows_.emplace_back(scored[i].second).ends_tie = i + 1 == scored.size() || scored[i + 1].first != scored[i].first;
}

DetectionRates Roc::rates() const {
  const std::vector<uint8_t> ones(std::max(inliers_, outliers_), 1);
  return rates(std::span(ones).first(inliers_), std::span(ones).first(outliers_));
}

DetectionRates Roc::rates(std::span<const uint8_t> inlier_weights, std::span<const uint8_t> outlier_weights) const {
  const double n = std::accumulate(inlier_weights.begin(), inlier_weights.end(), 0.0);
  const double m = std::accumulate(outlier_weights.begin(), outlier_weights.end(), 0.0);
  const auto precision = [](double hits, double misses) { return hits + misses > 0 ? hits / (hits + misses) : 1; };
  DetectionRates rates{};
  auto& [auroc, ood_positive, id_positive, aupr_in, aupr_out, oscr] = rates;
  double above_in = 0;  // Rows that are more unusual than the tie at hand.
  double above_out = 0;
  double in = 0;  // Rows in that tie.
  double out = 0;
  double right = 0;
  for (const Row& row : rows_) {
    const double weight = (row.is_outlier ? outlier_weights : inlier_weights)[row.index];
    (row.is_outlier ? out : in) += weight;
    right += row.is_right ? weight : 0;
    if (!row.ends_tie || in + out == 0) continue;
    auroc += in * (above_out + out / 2);
    oscr += right * (above_out + out / 2);
    if (20 * above_out < 19 * m) ood_positive = (above_in + in) / n;
    if (20 * (n - above_in) >= 19 * n) id_positive = (m - above_out) / m;
    if (out > 0) aupr_out += out * (precision(above_out, above_in) + precision(above_out + out, above_in + in));
    if (in > 0)
      aupr_in += in * (precision(n - above_in, m - above_out) + precision(n - above_in - in, m - above_out - out));
    above_in += std::exchange(in, 0);
    above_out += std::exchange(out, 0);
    right = 0;
  }
  auroc /= n * m;
  oscr = knows_classes_ ? oscr / (n * m) : NAN;
  aupr_in /= 2 * n;
  aupr_out /= 2 * m;
  return rates;
}

std::vector<double> Roc::placements() const {
  std::vector<double> shares(inliers_ + outliers_);
  int64_t above_in = 0;
  int64_t above_out = 0;
  for (auto first = rows_.begin(); first != rows_.end();) {
    const std::span tie(first, std::find_if(first, rows_.end(), std::mem_fn(&Row::ends_tie)) + 1);
    const int64_t out = std::ranges::count(tie, true, &Row::is_outlier);
    const int64_t in = std::ssize(tie) - out;
    for (const Row& row : tie) {
      shares[row.is_outlier ? inliers_ + row.index : row.index] =
          row.is_outlier ? 1 - (above_in + 0.5 * in) / inliers_ : (above_out + 0.5 * out) / outliers_;
    }
    above_in += in;
    above_out += out;
    first += std::ssize(tie);
  }
  return shares;
}

std::vector<std::pair<double, double>> Roc::curve(int64_t most) const {
  std::vector<std::pair<double, double>> corners = {{0, 0}};
  double in = 0;
  double out = 0;
  for (const Row& row : rows_) {
    (row.is_outlier ? out : in) += 1;
    const std::pair here(in / inliers_, out / outliers_);
    const double moved = here.first - corners.back().first + here.second - corners.back().second;
    if (row.ends_tie && moved * most >= 2) corners.push_back(here);
  }
  corners.emplace_back(1, 1);
  return corners;
}

void MeanAuroc::add(const Roc& roc, int64_t first_row, double weight) {
  const std::vector<double> shares = roc.placements();
  const double value = std::accumulate(shares.begin(), shares.begin() + inliers_, 0.0) / inliers_;
  const int64_t outliers = std::ssize(shares) - inliers_;
  const double scale = weight * std::ssize(estimate_.influence);
  for (int64_t i = 0; i < std::ssize(shares); ++i) {
    const bool is_inlier = i < inliers_;
    estimate_.influence[is_inlier ? i : first_row + i - inliers_] +=
        scale * (shares[i] - value) / (is_inlier ? inliers_ : outliers);
  }
  estimate_.value += weight * value;
  outlier_share_ += weight * weight / outliers;
}

Interval MeanAuroc::interval(const Labels& labels) const {
  // Near 0 and 1 a few pairs decide the variance, which then comes out too small. Scores that are normally distributed
  // give about this many trials, so no more are granted.
  const double most_trials = 4 / (1.0 / inliers_ + outlier_share_);
  const Interval floor = clopper_pearson(std::clamp(estimate_.value, 0.0, 1.0) * most_trials, most_trials);
  const Interval own = confidence_interval(estimate_, labels);
  return {std::min(own.low, floor.low), std::max(own.high, floor.high)};
}

}  // namespace unseen
