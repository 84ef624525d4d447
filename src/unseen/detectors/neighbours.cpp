// Detectors that keep a bank of training features, and search it exactly.

#include <ATen/ops/cat.h>

#include "unseen/detectors/detector.h"
#include "unseen/ops/distances.h"

namespace unseen::ood {
namespace {

/// What `read` gives for each training row, without a second copy on the way.
at::Tensor bank_of(const Fitting& fitting, const std::function<at::Tensor(const Rows&)>& read) {
  return fitting.train.map(fitting.runtime, "", read);
}

State fit_knn(const Fitting& fitting) {
  const at::Tensor bank = bank_of(fitting, [](const Rows& rows) { return unit_rows(rows.h); });
  const at::Tensor centre = bank.mean(0);
  return {{"bank", bank.sub_(centre)}, {"centre", centre}};
}

Scorer kth_distance(const State& state, const Lens& /*lens*/) {
  return [bank = ops::DistanceBank(state.at("bank")), centre = state.at("centre")](const Rows& rows,
                                                                                   const Settings& settings) {
    const std::vector<double> ranks = values_of(settings, "k");
    const auto most = static_cast<int64_t>(std::ranges::max(ranks));
    std::vector<double> scores;
    std::vector<float> nearest;
    bank.for_each(unit_rows(rows.h) - centre, [&](int64_t /*query*/, std::span<const float> distances, float offset) {
      nearest.assign(distances.begin(), distances.end());
      std::ranges::nth_element(nearest, nearest.begin() + most - 1);
      nearest.resize(most);
      for (const double rank : ranks) {
        const auto place = nearest.begin() + static_cast<int64_t>(rank) - 1;
        std::ranges::nth_element(nearest, place);
        scores.push_back(std::max(*place + offset, 0.0F));
      }
    });
    return to_tensor(scores).view({rows.h.size(0), -1});
  };
}

/// The published grid is for tens of thousands of images, and in a small bank its least k would leave the class.
std::vector<Parameter> knn_grid(const Sizes& sizes) {
  std::vector<double> grid = {50, 100, 200, 500, 1000};
  if (sizes.rows < 10'000) grid.insert(grid.begin(), {1, 5, 10});
  const int64_t usual = std::clamp<int64_t>(sizes.rows / 50, 1, 50);
  return {{"k", *--std::ranges::upper_bound(grid, usual), grid, 1, static_cast<double>(sizes.rows), /*is_whole=*/true}};
}

/// 1% of the training set, but no fewer than a thousand.
int64_t guide_count(int64_t rows) { return std::clamp<int64_t>(1000, rows / 100, rows); }

State fit_guide(const Fitting& fitting) {
  const Rows rows = fitting.train.sample(guide_count(fitting.train.size()), fitting.runtime.seed);
  return {{"bank", unit_rows(rows.h) * rows.z.logsumexp(1, /*keepdim=*/true).to(at::kFloat)}};
}

Scorer guided(const State& state, const Lens& /*lens*/) {
  return [bank = ops::RowBank(state.at("bank"))](const Rows& rows, const Settings& settings) {
    const at::Tensor products = bank.dot(unit_rows(rows.h));
    return each(settings, [&](const Setting& setting) {
      return -rows.z.logsumexp(1) * std::get<0>(products.topk(static_cast<int64_t>(setting.at("k")), 1)).mean(1);
    });
  };
}

std::vector<Parameter> guide_grid(const Sizes& sizes) {
  const int64_t count = guide_count(sizes.rows);
  return {{"k",
           static_cast<double>(std::clamp<int64_t>(count / 100, 1, 100)),
           {},
           1,
           static_cast<double>(count),
           /*is_whole=*/true}};
}

/// Without the denormal numbers that would slow a product severalfold.
at::Tensor probabilities(const Rows& rows) { return rows.z.softmax(1).clamp_min_(1e-15).to(at::kFloat); }

State fit_relation(const Fitting& fitting) {
  return {{"bank", bank_of(fitting, [](const Rows& rows) { return unit_rows(rows.h); })},
          {"probabilities", bank_of(fitting, probabilities)}};
}

Scorer relation(const State& state, const Lens& /*lens*/) {
  return [bank = ops::RowBank(state.at("bank")), answers = ops::RowBank(state.at("probabilities"))](
             const Rows& rows, const Settings& settings) {
    constexpr double least = 0.03;
    const at::Tensor relations = bank.dot(unit_rows(rows.h)).mul_(answers.dot(probabilities(rows)));
    std::vector<at::Tensor> scores;
    std::vector<double> kept;
    for (const at::Tensor& row : relations.unbind(0)) {
      kept.clear();
      std::ranges::copy_if(elements<float>(row), std::back_inserter(kept), [](float value) { return value > least; });
      const at::Tensor logs = to_tensor(kept).log_();
      scores.push_back(-to_tensor(values_of(settings, "power")).outer(logs).exp_().sum(1).unsqueeze(0));
    }
    return at::cat(scores);
  };
}

std::vector<Parameter> relation_grid(const Sizes& /*sizes*/) { return {{"power", 1, {1, 2, 4, 6, 8}, 0, 100}}; }

}  // namespace

std::vector<Detector> neighbour_detectors() {
  return {{"knn",
           "the squared distance to the k-th nearest training image, at unit length",
           "arXiv:2204.06507",
           {.bank = true},
           knn_grid,
           fit_knn,
           kth_distance},
          {"nnguide",
           "energy, times the likeness to confident training images",
           "arXiv:2309.14888",
           {.logits = true},
           guide_grid,
           fit_guide,
           guided},
          {"relation",
           "the likeness to training images in both features and answer",
           "arXiv:2301.12321",
           {.logits = true, .bank = true},
           relation_grid,
           fit_relation,
           relation}};
}

}  // namespace unseen::ood
