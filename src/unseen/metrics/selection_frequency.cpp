#include "unseen/metrics/selection_frequency.h"

#include "unseen/metrics/labels.h"

namespace unseen {
namespace {

constexpr int64_t bins = 5;

int64_t bin_of(const Votes& votes) { return std::min(bins * votes.selected / votes.annotators, bins - 1); }

/// `count` places shared among the bins by largest remainder. Ties go to the higher bin.
Indices quotas_of(const std::vector<Votes>& originals, int64_t count) {
  Indices shares(bins);
  for (const Votes& votes : originals) shares[bin_of(votes)] += count;
  Indices quotas(bins);
  for (int64_t bin = 0; bin < bins; ++bin) count -= quotas[bin] = shares[bin] / std::ssize(originals);
  Indices order = first_indices(bins);
  std::ranges::sort(order, std::greater(),
                    [&](int64_t bin) { return std::pair(shares[bin] % std::ssize(originals), bin); });
  for (int64_t i = 0; i < count; ++i) ++quotas[order[i]];
  return quotas;
}

/// Each image's count of votes, once that many of its annotators are left out at random.
Indices counts_of(const std::vector<Votes>& images, int64_t left_out, QuickRandom& random) {
  Indices counts;
  for (auto [selected, annotators] : images) {
    for (int64_t i = 0; i < left_out; ++i) selected -= random.below(annotators - i) < selected ? 1 : 0;
    counts.push_back(selected);
  }
  return counts;
}

/// Adds to each new image's weight in the plug-in estimate, and returns the share of the originals that is lost.
double add_weights(const Indices& originals, const Indices& fresh, int64_t annotators, std::vector<double>& weights) {
  const Indices wanted = histogram(originals, annotators + 1);
  const Indices found = histogram(fresh, annotators + 1);
  double covered = 0;
  for (size_t k = 0; k < wanted.size(); ++k) covered += static_cast<double>(found[k] > 0 ? wanted[k] : 0);
  for (size_t i = 0; i < fresh.size(); ++i)
    weights[i] += static_cast<double>(wanted[fresh[i]]) / covered / static_cast<double>(found[fresh[i]]);
  return 1 - covered / static_cast<double>(originals.size());
}

}  // namespace

Indices matched_frequency(const std::vector<Votes>& candidates, const std::vector<Votes>& originals, int64_t count,
                          Random random) {
  Indices order = first_indices(std::ssize(candidates));
  random.shuffle(order);
  std::array<Indices, bins> pools;
  for (const int64_t i : order) pools[bin_of(candidates[i])].push_back(i);
  const Indices quotas = quotas_of(originals, count);
  Indices chosen;
  for (int64_t bin = 0, owed = 0; bin < bins; ++bin) {
    owed += quotas[bin];
    const int64_t taken = std::min(owed, std::ssize(pools[bin]));
    chosen.insert(chosen.end(), pools[bin].begin(), pools[bin].begin() + taken);
    owed -= taken;
  }
  return chosen;
}

Indices above_threshold(const std::vector<Votes>& candidates, double threshold, int64_t count, Random random) {
  Indices chosen =
      indices_where(std::ssize(candidates), [&](int64_t i) { return candidates[i].frequency() >= threshold; });
  random.shuffle(chosen);
  chosen.resize(std::min(count, std::ssize(chosen)));
  return chosen;
}

Indices top_images(const std::vector<Votes>& candidates, int64_t count) {
  Indices chosen = first_indices(std::ssize(candidates));
  std::ranges::stable_sort(chosen, std::greater(),
                           [&](int64_t i) { return std::pair(candidates[i].frequency(), candidates[i].annotators); });
  chosen.resize(std::min(count, std::ssize(chosen)));
  return chosen;
}

AdjustedAccuracy adjust_for_selection(const std::vector<Votes>& originals, const std::vector<Votes>& fresh,
                                      const at::Tensor& right, uint64_t seed) {
  constexpr int64_t most_left_out = 4;
  const int64_t annotators = fresh.front().annotators;
  const at::Tensor scores = right.to(at::kDouble);
  QuickRandom random(seed, "jackknife");
  AdjustedAccuracy adjusted;
  std::vector<at::Tensor> estimates;
  for (int64_t left_out = 0; left_out <= std::min(most_left_out, annotators - 1); ++left_out) {
    const int replicates = left_out == 0 ? 1 : 100;
    std::vector<double> weights(fresh.size());
    for (int i = 0; i < replicates; ++i) {
      const Indices thinned = counts_of(originals, left_out, random);
      const double lost = add_weights(thinned, counts_of(fresh, left_out, random), annotators, weights);
      if (left_out == 0) adjusted.lost = lost;
    }
    estimates.push_back(scores.mv(to_tensor(weights)) / replicates);
    adjusted.by_annotators[annotators - left_out] = estimates.back().mean().item<double>();
  }
  adjusted.plug_in = to_vector<double>(estimates[0]);
  adjusted.jackknife = to_vector<double>(estimates[0] * annotators - estimates[1] * (annotators - 1));
  return adjusted;
}

}  // namespace unseen
