#include "unseen/metrics/mixture.h"

#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_cholesky.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include "unseen/core/interrupt.h"
#include "unseen/metrics/kmeans.h"

namespace unseen {

at::Tensor whitening_of(const at::Tensor& covariance, double ridge) {
  const int64_t width = covariance.size(0);
  const at::Tensor ridged = covariance.clone();
  ridged.diagonal().add_(ridge);
  const at::Tensor factor = at::linalg_cholesky(ridged);
  // The inverse is triangular too, so a band of its columns needs only the corner of the factor below it.
  constexpr int64_t band = 256;
  at::Tensor inverse = at::eye(width, at::kDouble);
  for (int64_t first = 0; first < width; first += band) {
    const at::Tensor columns = inverse.slice(0, first).slice(1, first, first + band);
    columns.copy_(at::linalg_solve_triangular(factor.slice(0, first).slice(1, first), columns, /*upper=*/false));
  }
  return inverse;
}

double ridge_for(const at::Tensor& covariance) {
  const auto variance = covariance.diagonal().mean().item<double>();
  return variance > 0 ? 1e-6 * variance : 1;
}

at::Tensor ledoit_wolf(const at::Tensor& centred) {
  const int64_t rows = centred.size(0);
  const at::Tensor sample = centred.t().mm(centred) / rows;
  const at::Tensor target = at::eye(sample.size(0), sample.options()) * sample.diagonal().mean();
  const at::Tensor noise = (centred.square().sum(1).square().mean() - sample.square().sum()) / rows;
  return sample.lerp(target, (noise / (sample - target).square().sum().clamp_min(1e-300)).clamp(0, 1));
}

at::Tensor Mixture::log_shares(const at::Tensor& x) const {
  const at::Tensor points = x.mm(whitening.t());
  const at::Tensor centres = means.mm(whitening.t());
  return points.mm(centres.t()) - points.square().sum(1, /*keepdim=*/true) / 2 - centres.square().sum(1) / 2 +
         log_weights;
}

Mixture fit_mixture(const at::Tensor& x, int64_t components, uint64_t seed) {
  constexpr int most_rounds = 100;
  constexpr double tolerance = 1e-3;  // Of the mean log-likelihood, as in scikit-learn.
  const int64_t rows = x.size(0);
  const at::Tensor second = x.t().mm(x) / rows;
  const double ridge = ridge_for(second);
  const Indices start = kmeans(x.to(at::kFloat), components, /*restarts=*/1, seed).front().clusters;
  at::Tensor shares = x.new_zeros({rows, components}).scatter_(1, to_tensor(start).unsqueeze(1), 1.0);
  Mixture mixture;
  double last = -HUGE_VAL;
  for (int round = 0; round < most_rounds; ++round) {
    check_interrupt();
    const at::Tensor weights = (shares.sum(0) + 1e-12) / rows;
    mixture.log_weights = weights.log();
    mixture.means = shares.t().mm(x) / rows / weights.unsqueeze(1);
    mixture.whitening = whitening_of(second - (mixture.means.t() * weights).mm(mixture.means), ridge);
    const at::Tensor log_shares = mixture.log_shares(x);
    const at::Tensor totals = log_shares.logsumexp(1, /*keepdim=*/true);
    shares = (log_shares - totals).clamp_min_(-300).exp_();  // Denormal numbers would slow the products.
    const auto likelihood = (totals.mean() + mixture.whitening.diagonal().log().sum()).item<double>();
    if (likelihood - std::exchange(last, likelihood) < tolerance) break;
  }
  return mixture;
}

}  // namespace unseen
