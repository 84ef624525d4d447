#include "unseen/commands/ood/scoreboard.h"

namespace unseen::ood {
namespace {

constexpr int64_t resample_count = 200;

/// The rates on the data, and then on each resample.
using Draws = std::vector<DetectionRates>;

/// A bootstrap has no width at 0 or 1, so no interval is narrower than a binomial one on as many images.
Figures figures_of(const Draws& draws, double inliers, double outliers) {
  const DetectionRates trials = {0, inliers, outliers, inliers + outliers, inliers + outliers, inliers + outliers};
  Figures figures;
  for (size_t rate = 1; rate < figures.size(); ++rate) {
    const double value = figures[rate].value = draws.front()[rate];
    if (std::isnan(value)) continue;
    std::vector<double> drawn(draws.size() - 1);
    std::transform(draws.begin() + 1, draws.end(), drawn.begin(),
                   [&](const DetectionRates& rates) { return rates[rate]; });
    std::ranges::sort(drawn);
    constexpr auto tail = static_cast<int64_t>(usual_alpha / 2 * resample_count);
    const Interval floor = clopper_pearson(std::clamp(value, 0.0, 1.0) * trials[rate], trials[rate]);
    figures[rate].interval = {std::min(drawn[tail - 1], floor.low), std::max(drawn.end()[-tail], floor.high)};
  }
  return figures;
}

}  // namespace

Scoreboard::Scoreboard(const Sets& sets, uint64_t seed, bool full_spectrum) : seed_(seed) {
  Indices groups;
  std::map<std::string, int64_t> clean_groups;
  int64_t first_group = 0;
  for (const auto& part : sets) {
    kinds_.push_back(part.kind);
    starts_.push_back(std::ssize(groups));
    if (part.kind == "covariate" && !full_spectrum) continue;
    const Catalog& catalog = part.set.features->catalog;
    for (int64_t i = 0; i < part.set.size(); ++i) {
      const int64_t row = part.set.rows[i];
      const int64_t own = first_group + (catalog.groups.empty() ? row : catalog.groups[row]);
      const bool is_linked = part.is_copy || (part.kind == "clean" && sets[1].is_copy);
      groups.push_back(is_linked ? clean_groups.try_emplace(catalog.names[row], own).first->second : own);
    }
    first_group = std::ranges::max(groups) + 1;
    if (part.is_outlier()) continue;
    ++inlier_sets_;
    inliers_ = std::ssize(groups);
  }
  starts_.push_back(std::ssize(groups));
  labels_ = std::make_unique<Labels>(Indices(groups.size()), groups);
}

Indices Scoreboard::sets_of(const std::string& kind) const {
  return indices_where(std::ssize(kinds_), [&](int64_t i) {
    return kind.empty() ? kinds_[i] == "near" || kinds_[i] == "far" : kinds_[i] == kind;
  });
}

Roc Scoreboard::roc(const Scores& scores, int64_t set, const std::vector<double>& right) const {
  std::vector<double> inliers;
  std::ranges::copy(std::views::join(std::span(scores).first(inlier_sets_)), std::back_inserter(inliers));
  return {inliers, scores[set], right};
}

MeanAuroc Scoreboard::auroc(const Scores& scores, const Indices& sets) const {
  std::map<std::string, double> sizes;
  for (const int64_t set : sets) ++sizes[kinds_[set]];
  MeanAuroc mean(inliers_, starts_.back());
  for (const int64_t set : sets) mean.add(roc(scores, set), starts_[set], 1 / (sizes[kinds_[set]] * std::ssize(sizes)));
  return mean;
}

const std::vector<std::vector<uint8_t>>& Scoreboard::resamples() const {
  std::call_once(drawn_, [&] {
    resamples_.assign(resample_count, std::vector<uint8_t>(starts_.back()));
    std::vector<std::pair<int64_t, int64_t>> sides = {{0, inliers_}};
    for (const int64_t set : sets_of("")) sides.emplace_back(starts_[set], starts_[set + 1]);
    QuickRandom random(seed_, "bootstrap");
    for (const auto& [first, end] : sides) {
      const Labels side(Indices(end - first), {labels_->groups.begin() + first, labels_->groups.begin() + end});
      for (std::vector<uint8_t>& weights : resamples_) {
        std::vector<uint8_t> counts(side.group_count);
        for (int64_t draw = 0; draw < side.group_count; ++draw) ++counts[random.below(side.group_count)];
        for (int64_t row = first; row < end; ++row) weights[row] = counts[side.groups[row - first]];
      }
    }
  });
  return resamples_;
}

std::pair<std::map<int64_t, Figures>, std::map<std::string, Figures>> Scoreboard::figures(
    const Scores& scores, const std::vector<double>& right) const {
  const auto finished = [&](const Draws& draws, const Indices& sets) {
    double outliers = 0;
    for (const int64_t set : sets) outliers += static_cast<double>(scores[set].size());
    Figures figures = figures_of(draws, static_cast<double>(inliers_), outliers);
    figures.front() = {draws.front().front(), auroc(scores, sets).interval(labels())};
    return figures;
  };
  std::map<int64_t, Figures> by_set;
  std::map<std::string, Figures> by_kind;
  for (const char* kind : {"near", "far"}) {
    const Indices sets = sets_of(kind);
    Draws mean(resample_count + 1);
    for (const int64_t set : sets) {
      const Roc curve = roc(scores, set, right);
      Draws draws = {curve.rates()};
      for (const std::span weights : resamples())
        draws.push_back(curve.rates(weights.first(inliers_), weights.subspan(starts_[set], scores[set].size())));
      by_set[set] = finished(draws, {set});
      for (size_t draw = 0; draw < draws.size(); ++draw) {
        for (size_t rate = 0; rate < detection_rate_names.size(); ++rate)
          mean[draw][rate] += draws[draw][rate] / std::ssize(sets);
      }
    }
    if (!sets.empty()) by_kind[kind] = sets.size() == 1 ? by_set[sets.front()] : finished(mean, sets);
  }
  return {by_set, by_kind};
}

}  // namespace unseen::ood
