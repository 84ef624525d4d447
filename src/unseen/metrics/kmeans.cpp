#include "unseen/metrics/kmeans.h"

#include <ATen/ops/cat.h>

#include <cmath>
#include <numeric>

#include "unseen/core/format.h"
#include "unseen/core/random.h"
#include "unseen/ops/distances.h"
#include "unseen/ops/kernels/nearest.h"

namespace unseen {
namespace {

constexpr int most_iterations = 300;
constexpr double tolerance = 1e-4;  // Of the mean variance of a feature.

/// The rows that start each restart as its centres. Each new one is the best of a few candidates, drawn in proportion
/// to their squared distance from the centres so far.
std::vector<Indices> choose_seeds(const at::Tensor& x, const ops::DistanceBank& bank, int64_t k, int64_t restarts,
                                  uint64_t seed) {
  const int64_t count = x.size(0);
  struct Search {
    Random random;
    std::vector<float> nearest;  ///< Each row's distance to its nearest centre,
    std::vector<float> next;     ///< and what it would be with the best candidate so far.
    float potential = 0;
  };
  std::vector<Search> searches;
  searches.reserve(restarts);
  for (int64_t r = 0; r < restarts; ++r) {
    searches.push_back(
        {Random(seed, sformat("k-means {}", r)), std::vector(count, HUGE_VALF), std::vector<float>(count)});
  }
  std::vector<Indices> seeds(restarts, Indices(k));
  std::vector<float> trial(count);
  std::vector<double> cumulative(count);
  for (int64_t centre = 0; centre < k; ++centre) {
    const int64_t tries = centre == 0 ? 1 : 2 + static_cast<int64_t>(std::log(k));
    Indices candidates;
    for (Search& search : searches) {
      std::inclusive_scan(search.nearest.begin(), search.nearest.end(), cumulative.begin(), std::plus(), 0.0);
      for (int64_t t = 0; t < tries; ++t) {
        const auto drawn = std::ranges::lower_bound(cumulative, search.random.uniform() * cumulative.back());
        candidates.push_back(centre == 0 ? search.random.below(count)
                                         : std::min(drawn - cumulative.begin(), count - 1));
      }
    }
    bank.for_each(
        x.index_select(0, to_tensor(candidates)), [&](int64_t query, std::span<const float> distances, float offset) {
          Search& search = searches[query / tries];
          const float potential = ops::kernels::lower_costs(distances, offset, search.nearest.data(), trial.data());
          if (query % tries > 0 && potential >= search.potential) return;
          search.potential = potential;
          search.next.swap(trial);
          seeds[query / tries][centre] = candidates[query];
        });
    for (Search& search : searches) search.nearest.swap(search.next);
  }
  return seeds;
}

/// One restart. A step costs only the centres that moved and the rows that change cluster, and both soon become few.
class Lloyd {
 public:
  Lloyd(const at::Tensor& x, const Indices& seeds)
      : x_(x),
        centres_(x.index_select(0, to_tensor(seeds))),
        moved_(first_indices(std::ssize(seeds))),
        sums_(centres_.numel()),
        sizes_(seeds.size()),
        clusters_(x.size(0), -1),
        nearest_(x.size(0)),
        costs_(x.size(0), HUGE_VALF),
        runners_up_(x.size(0), HUGE_VALF),
        unmoved_(x.size(0), HUGE_VALF) {}

  const Indices& moved() const { return moved_; }
  at::Tensor moved_centres() const { return centres_.index_select(0, to_tensor(moved_)); }
  bool finished() const { return finished_; }

  /// Takes the distances from a centre that moved to all rows.
  void compare(int32_t centre, std::span<const float> distances, float offset) {
    ops::kernels::keep_nearest(distances, offset, centre, {nearest_.data(), costs_.data(), runners_up_.data()});
  }

  /// Moves rows to their nearest centres, and centres to the mean of their rows.
  void step(double least_shift) {
    resolve_doubts();
    finished_ = settled_ || nearest_ == clusters_;
    std::vector<bool> changed(sizes_.size());
    for (size_t row = 0; row < clusters_.size(); ++row) {
      if (nearest_[row] == clusters_[row]) continue;
      if (clusters_[row] >= 0) changed[add(row, -1)] = true;
      clusters_[row] = nearest_[row];
      changed[add(row, 1)] = true;
    }
    if (finished_) return;
    for (size_t centre = 0; centre < sizes_.size(); ++centre) changed[centre] = changed[centre] || sizes_[centre] == 0;
    moved_ = indices_where(std::ssize(sizes_), [&](int64_t centre) { return changed[centre]; });
    settled_ = move_centres() <= least_shift || ++iterations_ == most_iterations;
    if (moved_.size() == sizes_.size()) std::ranges::fill(runners_up_, HUGE_VALF);
    for (size_t row = 0; row < clusters_.size(); ++row) {
      unmoved_[row] = changed[clusters_[row]] ? runners_up_[row] : HUGE_VALF;
      if (changed[clusters_[row]]) costs_[row] = HUGE_VALF;
    }
  }

  Clustering result(double unit) const {
    Clustering result = {{clusters_.begin(), clusters_.end()}};
    for (const float cost : costs_) result.inertia += result.costs.emplace_back(std::max(cost, 0.0F) * unit * unit);
    return result;
  }

 private:
  std::span<const float> row_of(size_t row) const { return elements<float>(x_).subspan(row * x_.size(1), x_.size(1)); }

  /// Compares with every centre the rows to which one that has not moved may now be nearest.
  void resolve_doubts() {
    const Indices rows = indices_where(x_.size(0), [&](int64_t row) { return costs_[row] > unmoved_[row]; });
    if (rows.empty()) return;
    ops::DistanceBank(centres_).for_each(x_.index_select(0, to_tensor(rows)),
                                         [&](int64_t query, std::span<const float> distances, float offset) {
                                           const int64_t row = rows[query];
                                           const auto best = std::ranges::min_element(distances);
                                           nearest_[row] = static_cast<int32_t>(best - distances.begin());
                                           costs_[row] = *best + offset;
                                           runners_up_[row] = HUGE_VALF;
                                           for (auto other = distances.begin(); other != distances.end(); ++other) {
                                             if (other != best)
                                               runners_up_[row] = std::min(runners_up_[row], *other + offset);
                                           }
                                         });
  }

  /// To its cluster, which is returned.
  int32_t add(size_t row, int sign) {
    const std::span<const float> values = row_of(row);
    double* sum = &sums_[clusters_[row] * values.size()];
    for (size_t i = 0; i < values.size(); ++i) sum[i] += sign * static_cast<double>(values[i]);
    sizes_[clusters_[row]] += sign;
    return clusters_[row];
  }

  /// Returns the summed squared movement. A centre without rows moves to the row that is worst served.
  double move_centres() {
    const at::Tensor before = moved_centres();
    const int64_t width = x_.size(1);
    std::vector<float> needs;
    for (const int64_t centre : moved_) {
      float* position = elements<float>(centres_).data() + centre * width;
      if (sizes_[centre] == 0) {
        if (needs.empty()) needs = costs_;
        const auto worst = std::ranges::max_element(needs);
        std::ranges::copy(row_of(worst - needs.begin()), position);
        *worst = 0;
        continue;
      }
      const double share = 1.0 / static_cast<double>(sizes_[centre]);
      for (int64_t i = 0; i < width; ++i) position[i] = static_cast<float>(sums_[centre * width + i] * share);
    }
    const at::Tensor shift = before.sub_(moved_centres()).view(-1);
    return shift.dot(shift).item<double>();
  }

  at::Tensor x_;
  at::Tensor centres_;
  Indices moved_;  ///< Since the rows were last compared with them.
  std::vector<double> sums_;
  Indices sizes_;
  std::vector<int32_t> clusters_;
  std::vector<int32_t> nearest_;
  std::vector<float> costs_;
  std::vector<float> runners_up_;  ///< No centre but a row's nearest is nearer than this,
  std::vector<float> unmoved_;     ///< and none that the step does not compare it with is nearer than this.
  int iterations_ = 0;
  bool settled_ = false;  ///< The centres will not move again; one more step gives the rows their final clusters.
  bool finished_ = false;
};

}  // namespace

std::vector<Clustering> kmeans(const at::Tensor& x, int64_t k, int64_t restarts, uint64_t seed) {
  TORCH_CHECK(k >= 1 && k <= x.size(0) && restarts >= 1);
  const ops::Centred centred(x);
  const ops::DistanceBank bank(centred.rows);
  const double least_shift =
      tolerance * std::pow(centred.rows.norm().item<double>(), 2) / static_cast<double>(x.numel());

  std::vector<Lloyd> running;
  for (const Indices& seeds : choose_seeds(centred.rows, bank, k, restarts, seed))
    running.emplace_back(centred.rows, seeds);
  std::vector<Clustering> results;
  while (!running.empty()) {
    std::vector<at::Tensor> centres;
    std::vector<std::pair<Lloyd*, int32_t>> owners;
    for (Lloyd& run : running) {
      centres.push_back(run.moved_centres());
      for (const int64_t centre : run.moved()) owners.emplace_back(&run, centre);
    }
    bank.for_each(at::cat(centres), [&](int64_t query, std::span<const float> distances, float offset) {
      owners[query].first->compare(owners[query].second, distances, offset);
    });
    for (Lloyd& run : running) {
      run.step(least_shift);
      if (run.finished()) results.push_back(run.result(centred.unit));
    }
    std::erase_if(running, std::mem_fn(&Lloyd::finished));
  }
  std::ranges::stable_sort(results, {}, &Clustering::inertia);
  return results;
}

}  // namespace unseen
