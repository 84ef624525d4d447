#include "unseen/metrics/spectrum.h"

#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_eigvalsh.h>

#include <cmath>
#include <numbers>

#include "unseen/core/interrupt.h"

namespace unseen {
namespace {

/// x'x, without a copy of all of x in fp64.
at::Tensor column_products(const at::Tensor& x) {
  at::Tensor sum = x.new_zeros({x.size(1), x.size(1)}, at::kDouble);
  for (const at::Tensor& block : x.split(2048)) {
    check_interrupt();
    const at::Tensor rows = block.to(at::kDouble);
    sum.addmm_(rows.t(), rows);
  }
  return sum;
}

}  // namespace

Spectrum::Spectrum(const at::Tensor& x, const Labels* labels) : rows_(x.size(0)) {
  const bool is_tall = x.size(0) >= x.size(1);
  const at::Tensor products = column_products(is_tall ? x : x.t());
  at::Tensor vectors;
  if (labels == nullptr) {
    squares_ = at::linalg_eigvalsh(products);
  } else {
    std::tie(squares_, vectors) = at::linalg_eigh(products);
  }
  const at::Tensor is_rounding = squares_ <= squares_[-1] * 1e-14;
  squares_.masked_fill_(is_rounding, 0);
  if (labels == nullptr) return;
  class_sizes_ = to_tensor(labels->class_sizes()).to(at::kDouble);
  targets_ = is_tall ? class_sums(x, *labels).mm(vectors) / squares_.sqrt() : class_sums(vectors, *labels);
  targets_ = targets_.masked_fill_(is_rounding, 0).t();
}

double Spectrum::rank_me() const {
  const at::Tensor values = squares_.sqrt();
  const at::Tensor shares = values / values.sum() + 1e-7;
  return std::exp(-shares.xlogy(shares).sum().item<double>());
}

double Spectrum::log_me() const {
  const auto n = static_cast<double>(rows_);
  double total = 0;
  for (int64_t label = 0; label < class_sizes_.size(0); ++label) {
    const at::Tensor along = targets_.select(1, label).square();
    const double beyond = std::max((class_sizes_[label] - along.sum()).item<double>(), 0.0);
    double prior = 1;  // The precisions of the weights and of the noise.
    double noise = 1;
    double weights = 0;  // Squared lengths.
    double errors = 0;
    for (int round = 0; round < 11; ++round) {
      const double penalty = prior / noise;
      const at::Tensor damping = (squares_ + penalty).reciprocal_();
      const auto used = squares_.dot(damping).item<double>();
      weights = (squares_ * along).dot(damping.square()).item<double>();
      errors = beyond + penalty * penalty * along.dot(damping.square()).item<double>();
      prior = used / (weights + 1e-5);
      noise = (n - used) / (errors + 1e-5);
      if (std::abs(prior / noise - penalty) <= 1e-3 * penalty) break;
    }
    // Each column adds ln(prior) - ln(prior + noise * square), which is 0 for those that the rows do not span.
    const auto volume = (squares_ * (noise / prior)).log1p_().sum().item<double>();
    total += (n * std::log(noise / (2 * std::numbers::pi)) - volume - noise * errors - prior * weights) / (2 * n);
  }
  return total / static_cast<double>(class_sizes_.size(0));
}

}  // namespace unseen
