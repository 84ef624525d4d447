// How much of the features lies outside the leading directions of the training set's (Wang et al. 2022).

#include <ATen/ops/linalg_pinv.h>

#include "unseen/detectors/detector.h"

namespace unseen::ood {
namespace {
namespace subspace_parts {

/// -pinv(W) b, at which the head has no bias; or the mean, for a layer that no linear head reads.
at::Tensor origin_of(const Fitting& fitting) {
  const Lens& lens = fitting.lens;
  if (!lens.head.is_linear() || fitting.train.layer != lens.embedding) return fitting.moments->mean;
  const at::Tensor w = lens.head.weight().to(at::kDouble);
  const at::Tensor b = lens.head.bias().to(at::kDouble);
  // A probe's rows sum to zero but for rounding, which must not count as a direction.
  const auto inverse = [](const at::Tensor& square) { return at::linalg_pinv(square, 1e-10, /*hermitian=*/true); };
  return w.size(0) <= w.size(1) ? -w.t().mv(inverse(w.mm(w.t())).mv(b)) : -inverse(w.t().mm(w)).mv(w.t().mv(b));
}

State fit_residual(const Fitting& fitting) {
  const at::Tensor origin = origin_of(fitting);
  const auto fewest = static_cast<int64_t>(std::ranges::min(values_of(fitting.settings, "dimensions")));
  return {{"origin", origin.to(at::kFloat)}, {"axes", fitting.moments->axes(origin).slice(0, fewest)}};
}

Scorer residual(const State& state, const Lens& /*lens*/) {
  return
      [origin = state.at("origin"), axes = ops::RowBank(state.at("axes"))](const Rows& rows, const Settings& settings) {
        const at::Tensor along = axes.dot(rows.h - origin).to(at::kDouble);
        return each(settings, [&](const Setting& setting) {
          return along.slice(1, static_cast<int64_t>(setting.at("dimensions")) - rows.h.size(1)).norm(2, 1);
        });
      };
}

/// The weight makes the residual as large as the largest logit, on average over the training set.
State fit_vim(const Fitting& fitting) {
  constexpr int64_t enough = 10'000;
  State state = fit_residual(fitting);
  const Rows rows = fitting.train.sample(enough, fitting.runtime.seed);
  const at::Tensor residuals = residual(state, fitting.lens)(rows, fitting.settings).mean(0).clamp_min(1e-30);
  state["weights"] =
      table_of(values_of(fitting.settings, "dimensions"), to_vector<double>(rows.z.amax(1).mean().abs() / residuals));
  return state;
}

Scorer virtual_logit(const State& state, const Lens& lens) {
  return [lengths = residual(state, lens), weights = state.at("weights")](const Rows& rows, const Settings& settings) {
    std::vector<double> factors = values_of(settings, "dimensions");
    for (double& factor : factors) factor = look_up(weights, factor);
    return lengths(rows, settings) * to_tensor(factors) - rows.z.logsumexp(1, /*keepdim=*/true);
  };
}

std::vector<Parameter> parameters(const Sizes& sizes) {
  const int64_t rank = std::min(sizes.width, sizes.rows);
  return {{"dimensions",
           static_cast<double>(std::min<int64_t>(256, rank / 2)),
           {256, 1000},
           0,
           static_cast<double>(rank - 1),
           /*is_whole=*/true}};
}

}  // namespace subspace_parts
}  // namespace

std::vector<Detector> subspace_detectors() {
  using namespace subspace_parts;
  return {{"vim",
           "the residual as a further logit, against the energy",
           "arXiv:2203.10807",
           {.weights = true, .moments = true},
           parameters,
           fit_vim,
           virtual_logit,
           false,
           /*turn=*/0},
          {"residual",
           "the length of the features outside their leading directions",
           "arXiv:2203.10807",
           {.moments = true},
           parameters,
           fit_residual,
           residual,
           false,
           /*turn=*/3}};
}

}  // namespace unseen::ood
