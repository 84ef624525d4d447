#include "unseen/metrics/knn_index.h"

#include <cmath>

#include "unseen/ops/distances.h"

namespace unseen {
namespace {

/// Each row's k: the size of its class outside its own group.
Indices neighbour_counts(const Labels& labels) {
  Indices outside = labels.class_sizes();
  Indices counts(labels.size());
  for (const Indices& rows : labels.rows_by_group()) {
    for (const int64_t row : rows) --outside[labels.classes[row]];
    for (const int64_t row : rows) counts[row] = outside[labels.classes[row]];
    for (const int64_t row : rows) ++outside[labels.classes[row]];
  }
  return counts;
}

Indices chosen_counts(const Labels& labels, int64_t fixed_k) {
  if (fixed_k == 0) return neighbour_counts(labels);
  Indices counts = gathered(histogram(labels.groups, labels.group_count), labels.groups);
  for (int64_t& count : counts) count = std::min(fixed_k, labels.size() - count);
  return counts;
}

/// The k-th smallest value. A sample brackets it first, so that only a small part of the values need be ordered.
float kth_smallest(const std::vector<float>& values, int64_t k, std::vector<float>& scratch) {
  const int64_t count = std::ssize(values);
  constexpr int64_t sampled = 128;
  if (count >= 4 * sampled) {
    for (int64_t i = 0; i < sampled; ++i) scratch[i] = values[i * count / sampled];
    const auto sample_at = [&](int64_t rank) {
      if (rank < 0 || rank >= sampled) return rank < 0 ? -HUGE_VALF : HUGE_VALF;
      std::nth_element(scratch.begin(), scratch.begin() + rank, scratch.begin() + sampled);
      return scratch[rank];
    };
    const int64_t expected = k * sampled / count;
    const auto margin = static_cast<int64_t>(2 + 2 * std::sqrt(std::min(expected, sampled - expected) + 1));
    const float low = sample_at(expected - margin);
    const float high = sample_at(expected + margin);
    int64_t below = 0;
    int64_t within = 0;
    for (const float value : values) {  // Without branches, which would be mispredicted.
      scratch[within] = value;
      below += static_cast<int>(value < low);
      within += static_cast<int>(value >= low) & static_cast<int>(value <= high);
    }
    if (below < k && k <= below + within) {
      std::nth_element(scratch.begin(), scratch.begin() + (k - below - 1), scratch.begin() + within);
      return scratch[k - below - 1];
    }
  }
  std::ranges::copy(values, scratch.begin());
  std::ranges::nth_element(scratch, scratch.begin() + (k - 1));
  return scratch[k - 1];
}

}  // namespace

Estimate knn_index(const at::Tensor& x, const Labels& labels, int64_t fixed_k) {
  const int64_t count = labels.size();
  const Indices ks = chosen_counts(labels, fixed_k);
  TORCH_CHECK(count == x.size(0) && std::ranges::min(ks) > 0);
  const std::vector<Indices> groups = labels.rows_by_group();
  const std::vector<int32_t> classes(labels.classes.begin(), labels.classes.end());
  const at::Tensor points = ops::Centred(x).rows;

  std::vector<double> scores(count);
  std::vector<float> as_neighbour(count);
  std::vector<float> distances(count);
  std::vector<float> scratch(count);
  ops::DistanceBank(points).for_each(points, [&](int64_t query, std::span<const float> row, float /*offset*/) {
    std::ranges::copy(row, distances.begin());
    const Indices& own_group = groups[labels.groups[query]];
    for (const int64_t member : own_group) distances[member] = HUGE_VALF;
    const float edge = kth_smallest(distances, ks[query], scratch);

    const int32_t label = classes[query];
    int32_t nearer = 0;
    int32_t nearer_hits = 0;
    int32_t on_edge = 0;
    int32_t edge_hits = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto hit = static_cast<int32_t>(classes[i] == label);
      nearer += static_cast<int32_t>(distances[i] < edge);
      nearer_hits += static_cast<int32_t>(distances[i] < edge) & hit;
      on_edge += static_cast<int32_t>(distances[i] == edge);
      edge_hits += static_cast<int32_t>(distances[i] == edge) & hit;
    }
    const auto k = static_cast<double>(ks[query]);
    const double edge_weight = (k - nearer) / on_edge;
    scores[query] = (nearer_hits + edge_weight * edge_hits) / k;

    // A row also moves the index by being a neighbour. One more of it among the nearest would push out a row from the
    // edge, where `edge_rate` are hits; one more of it in the query's class would raise k, and let one in.
    const auto edge_rate = static_cast<float>(edge_hits) / static_cast<float>(on_edge);
    const float raises_k = fixed_k > 0 ? 0 : edge_rate - static_cast<float>(scores[query]);
    const auto partly = static_cast<float>(edge_weight);
    const auto share = static_cast<float>(1 / k);
    for (int64_t i = 0; i < count; ++i) {
      const float hit = classes[i] == label ? 1.0F : 0.0F;
      const float weight = (distances[i] < edge ? 1.0F : 0.0F) + (distances[i] == edge ? partly : 0.0F);
      const float eligible = distances[i] < HUGE_VALF ? share : 0.0F;
      as_neighbour[i] += eligible * (weight * (hit - edge_rate) + hit * raises_k);
    }
  });

  Estimate index = mean_of(scores);
  for (int64_t i = 0; i < count; ++i) index.influence[i] += as_neighbour[i];
  return index;
}

double knn_index_ceiling(const Labels& labels, int64_t fixed_k) {
  const Indices classmates = neighbour_counts(labels);
  std::vector<double> shares(labels.size());
  std::ranges::transform(classmates, chosen_counts(labels, fixed_k), shares.begin(),
                         [](double found, double k) { return std::min(found / k, 1.0); });
  return mean_of(shares).value;
}

double chance_knn_index(const Labels& labels) {
  const Indices ks = neighbour_counts(labels);
  const Indices group_sizes = histogram(labels.groups, labels.group_count);
  std::vector<double> shares(ks.begin(), ks.end());
  for (int64_t row = 0; row < labels.size(); ++row) {
    shares[row] /= static_cast<double>(labels.size() - group_sizes[labels.groups[row]]);
  }
  return mean_of(shares).value;
}

}  // namespace unseen
