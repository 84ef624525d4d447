#include "unseen/detectors/openmax.h"

#include <ATen/ops/cat.h>

namespace unseen::ood {
namespace {
namespace openmax_parts {

constexpr size_t tail_size = 20;
constexpr double shift = 10000;  // LibMR fits to the tail after moving its least value here.

/// The maximum-likelihood Weibull, as its shape and the logarithm of its scale. The shift makes the shape so large that
/// powers must be taken of ratios.
std::array<double, 2> fit_weibull(const std::multiset<double>& tail) {
  const double largest = *tail.rbegin() - *tail.begin() + shift;
  std::vector<double> logs(tail.size());
  std::ranges::transform(tail, logs.begin(),
                         [&](double value) { return std::log1p((value - *tail.rbegin()) / largest); });
  const auto count = static_cast<double>(logs.size());
  const double mean = std::accumulate(logs.begin(), logs.end(), 0.0) / count;
  double low = 1e-2;
  double high = 1e12;  // Which a tail of equal values ends at.
  double total = 0;
  while (high / low > 1 + 1e-12) {
    const double shape = std::sqrt(low * high);
    double weighted = total = 0;
    for (const double value : logs) {
      total += std::exp(shape * value);
      weighted += std::exp(shape * value) * value;
    }
    (weighted / total - 1 / shape < mean ? low : high) = shape;
  }
  return {low, std::log(largest) + std::log(total / count) / low};
}

State fit(const Fitting& fitting) {
  return fit_tails(fitting, fitting.train, [](const Rows& rows) { return rows.z; });
}

Scorer scorer(const State& state, const Lens& /*lens*/) {
  return [state](const Rows& rows, const Settings& settings) {
    return each(settings, [&](const Setting& setting) {
      return open_logits(state, rows.z, static_cast<int64_t>(setting.at("alpha"))).softmax(1).select(1, 0);
    });
  };
}

std::vector<Parameter> parameters(const Sizes& sizes) {
  const auto outputs = static_cast<double>(sizes.outputs);
  return {{"alpha", std::min(3.0, outputs), {}, 1, outputs, /*is_whole=*/true}};
}

}  // namespace openmax_parts
}  // namespace

State fit_tails(const Fitting& fitting, const Reader& rows, const std::function<at::Tensor(const Rows&)>& vectors_of) {
  using namespace openmax_parts;
  const int64_t classes = std::ssize(fitting.classes);
  const auto correct = [&](const Rows& block) {
    const at::Tensor vectors = vectors_of(block);
    const at::Tensor right = (vectors.slice(1, 0, classes).argmax(1) == block.labels()).nonzero().squeeze(1);
    return std::pair(vectors.index_select(0, right), block.labels().index_select(0, right));
  };
  const ClassMeans centres(rows, classes, correct);
  fitting.note_empty(centres.counts,
                     "openmax counts as unknown the classes with no correctly classified training image");
  std::vector<std::multiset<double>> tails(classes);
  rows.for_each([&](const Rows& block) {
    const auto [vectors, labels] = correct(block);
    for (int64_t i = 0;
         const double distance : to_vector<double>((vectors - centres.means.index_select(0, labels)).norm(2, 1))) {
      std::multiset<double>& tail = tails[elements<int64_t>(labels)[i++]];
      tail.insert(distance);
      if (tail.size() > tail_size) tail.erase(tail.begin());
    }
  });
  std::vector<double> weibulls;  // For each class: the least of its tail, the shape and the log of the scale.
  for (const std::multiset<double>& tail : tails) {
    const auto [shape, log_scale] = tail.empty() ? std::array{1e12, 0.0} : fit_weibull(tail);
    weibulls.insert(weibulls.end(), {tail.empty() ? 0 : *tail.begin(), shape, log_scale});
  }
  return {{"centres", centres.means}, {"weibulls", to_tensor(weibulls).view({classes, 3})}};
}

at::Tensor open_logits(const State& tails, const at::Tensor& vectors, int64_t ranks) {
  using namespace openmax_parts;
  const at::Tensor z = vectors.slice(1, 0, tails.at("centres").size(0));
  const auto [top, classes] = z.topk(ranks, 1);
  const at::Tensor lost = top.clone();
  for (int64_t rank = 0; rank < ranks; ++rank) {
    const auto of_class = [&, chosen = classes.select(1, rank)](const char* name) {
      return tails.at(name).index_select(0, chosen);
    };
    const std::vector<at::Tensor> weibull = of_class("weibulls").unbind(1);
    const at::Tensor moved = ((vectors - of_class("centres")).norm(2, 1) - weibull[0] + shift).clamp_min(0);
    const at::Tensor beyond = -(-(weibull[1] * (moved.log() - weibull[2])).exp()).expm1();
    lost.select(1, rank).mul_(beyond * (1 - static_cast<double>(rank) / static_cast<double>(ranks)));
  }
  return at::cat({lost.sum(1, /*keepdim=*/true), z.scatter_add(1, classes, -lost)}, 1);
}

Detector openmax() {
  using namespace openmax_parts;
  return {"openmax",
          "the probability of an unknown class, from Weibull tails",
          "arXiv:1511.06233",
          {.logits = true, .labels = true},
          parameters,
          fit,
          scorer};
}

}  // namespace unseen::ood
