#include "unseen/metrics/nmi.h"

#include <cmath>
#include <map>

namespace unseen {
namespace {

/// Minus the log of the share of rows that have each row's value. The mean of these is the entropy.
std::vector<double> surprise(const Indices& values) {
  const Labels dense(values);
  const Indices counts = dense.class_sizes();
  std::vector<double> surprises;
  for (const int64_t value : dense.classes) {
    surprises.push_back(std::log(static_cast<double>(values.size()) / static_cast<double>(counts[value])));
  }
  return surprises;
}

/// For clusters that are as large as the classes but drawn at random (Vinh et al. 2010).
double expected_nmi(const Labels& labels) {
  const int64_t n = labels.size();
  std::vector<double> log_factorial(n + 1);
  for (int64_t i = 1; i <= n; ++i) log_factorial[i] = log_factorial[i - 1] + std::log(i);
  const auto log_choose = [&](int64_t all, int64_t some) {
    return log_factorial[all] - log_factorial[some] - log_factorial[all - some];
  };
  std::map<int64_t, double> classes_of_size;
  for (const int64_t size : labels.class_sizes()) ++classes_of_size[size];
  double information = 0;  // Times n.
  for (const auto& [a, a_times] : classes_of_size) {
    for (const auto& [b, b_times] : classes_of_size) {
      // The overlap of a random cluster of size a with a class of size b is hypergeometric.
      for (int64_t overlap = std::max<int64_t>(1, a + b - n); overlap <= std::min(a, b); ++overlap) {
        const double chance = std::exp(log_choose(b, overlap) + log_choose(n - b, a - overlap) - log_choose(n, a));
        information +=
            a_times * b_times * chance * static_cast<double>(overlap) * (std::log(n * overlap) - std::log(a * b));
      }
    }
  }
  return information / static_cast<double>(n) / mean_of(surprise(labels.classes)).value;
}

}  // namespace

Estimate nmi(const Indices& clusters, const Indices& classes) {
  const size_t count = classes.size();
  const int64_t stride = std::ranges::max(classes) + 1;
  Indices pairs(count);
  for (size_t row = 0; row < count; ++row) pairs[row] = clusters[row] * stride + classes[row];
  const Estimate u = mean_of(surprise(clusters));
  const Estimate v = mean_of(surprise(classes));
  const Estimate joint = mean_of(surprise(pairs));

  Estimate result = {0, std::vector<double>(count)};
  if (u.value == 0 || v.value == 0) return result;
  const double both = u.value + v.value;
  result.value = std::clamp(2 * (1 - joint.value / both), 0.0, 1.0);
  for (size_t row = 0; row < count; ++row) {
    result.influence[row] =
        2 * (joint.value / both * (u.influence[row] + v.influence[row]) - joint.influence[row]) / both;
  }
  return result;
}

Estimate nmi(const std::vector<Clustering>& restarts, const Labels& labels) {
  const Clustering& best = restarts.front();
  Estimate result = nmi(best.clusters, labels.classes);
  double squares = 0;
  int rivals = 0;
  for (const Clustering& other : std::span(restarts).subspan(1)) {
    std::vector<double> excess(labels.size());
    std::ranges::transform(other.costs, best.costs, excess.begin(), std::minus());
    const Estimate gap = mean_of(excess);
    if (gap.value > 2 * std::sqrt(sampling_variance(gap.influence, labels))) continue;
    squares += std::pow(nmi(other.clusters, labels.classes).value - result.value, 2);
    ++rivals;
  }
  result.extra_variance = squares / (rivals + 1);
  return result;
}

double chance_nmi(const Labels& labels) {
  const double by_rows = expected_nmi(labels);
  if (labels.group_count == labels.size()) return by_rows;
  // Clusters that merely follow the groups already agree with the classes, if a group tends to be of one class.
  Indices cluster_of_group(labels.group_count);
  for (int64_t row = 0; row < labels.size(); ++row) cluster_of_group[labels.groups[row]] = labels.classes[row];
  Random random(0, "chance");
  std::vector<double> draws(100);
  for (double& draw : draws) {
    random.shuffle(cluster_of_group);
    draw = nmi(gathered(cluster_of_group, labels.groups), labels.classes).value;
  }
  return std::max(by_rows, mean_of(draws).value);
}

}  // namespace unseen
