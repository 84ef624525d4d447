#include "unseen/metrics/probe.h"

#include <ATen/ops/cat.h>

#include "unseen/core/interrupt.h"
#include "unseen/metrics/lbfgs.h"
#include "unseen/metrics/pca.h"
#include "unseen/ops/distances.h"

namespace unseen {
namespace {

constexpr int most_probe_iterations = 1000;
constexpr double flat_gradient = 1e-4;  // On the largest entry of the gradient of the mean loss, as in scikit-learn.

/// Deep features are strongly correlated, which makes plain L-BFGS take hundreds of steps. The Hessian is close to
/// curvature * covariance + penalty, and this inverts that along the leading axes of the covariance.
class CovarianceInverse {
 public:
  explicit CovarianceInverse(const at::Tensor& design)
      : principal_(principal_axes(design, /*count=*/96, /*rounds=*/1)),
        onto_(principal_.axes),
        back_(principal_.axes.t()) {}

  Lbfgs::Preconditioner at(double curvature, double penalty) const {
    const at::Tensor inverse = (principal_.variances * curvature + penalty).reciprocal();
    const auto rest = inverse[-1].item<double>();
    return [this, rest, excess = inverse - rest](const at::Tensor& v) {
      return back_.dot(onto_.dot(v).mul_(excess)).add_(v, rest);
    };
  }

 private:
  PrincipalAxes principal_;
  ops::RowBank onto_;
  ops::RowBank back_;
};

/// Minimises the mean cross-entropy plus penalty / 2 * |weights|^2, leaving the last column, the intercept, free.
at::Tensor fit(const at::Tensor& design, const Indices& classes, int64_t class_count, double penalty) {
  const int64_t count = design.size(0);
  const ops::RowBank by_row(design);
  const ops::RowBank by_column(design.t());
  const CovarianceInverse inverse(design);
  const at::Tensor truth = to_tensor(classes).unsqueeze(0);
  const at::Tensor penalties = design.new_full({design.size(1)}, penalty);
  penalties[-1] = 0;

  struct Point {
    at::Tensor weights;
    at::Tensor log_p;  ///< [classes, rows]
    double loss = 0;
  };
  const auto point = [&](const at::Tensor& weights, const at::Tensor& logits) {
    const at::Tensor log_p = logits.log_softmax(0);
    const auto likelihood = log_p.gather(0, truth).mean(at::kDouble).item<double>();
    return Point{weights, log_p, inner(weights * penalties, weights) / 2 - likelihood};
  };

  Point here = point(design.new_zeros({class_count, design.size(1)}), design.new_zeros({class_count, count}));
  Lbfgs memory;
  at::Tensor step;
  at::Tensor last_gradient;
  for (int iteration = 0; iteration < most_probe_iterations; ++iteration) {
    check_interrupt();
    const at::Tensor p = here.log_p.clamp_min(-40).exp_();  // Denormal numbers would slow the product severalfold.
    const double curvature = std::max(static_cast<double>(count) - inner(p, p), 0.0) / static_cast<double>(p.numel());
    p.scatter_(0, truth, -1.0, "add");
    const at::Tensor gradient = by_column.dot(p).div_(count).addcmul_(here.weights, penalties);
    if (gradient.abs().max().item<double>() < flat_gradient) break;
    if (step.defined()) memory.remember(step, gradient - last_gradient);
    last_gradient = gradient;

    // Logits are linear in the weights, so trying a shorter step needs no further product.
    const at::Tensor direction = memory.direction(gradient, inverse.at(curvature, penalty));
    const at::Tensor logit_change = by_row.dot(direction);
    const double slope = inner(gradient, direction);
    for (double length = 1;; length /= 2) {
      if (length < 1e-6) return here.weights;  // Rounding hides any further gain.
      step = direction * length;
      Point there = point(here.weights + step, here.log_p.add(logit_change, length));
      if (there.loss < here.loss + 1e-4 * length * slope) {
        here = std::move(there);
        break;
      }
    }
  }
  return here.weights;
}

}  // namespace

Probe::Probe(const at::Tensor& x, const Indices& classes, int64_t class_count) {
  const ops::Centred centred(x);
  mean_ = x[0] - centred.rows[0] * centred.unit;
  const at::Tensor deviation = centred.rows.square_().mean(0).sqrt_() * centred.unit;
  scale_ = deviation.reciprocal().masked_fill_(deviation < 1e-30, 0);
  // With two classes scikit-learn fits one weight vector, not two opposite ones, which doubles the penalty.
  const double penalty = (class_count == 2 ? 2.0 : 1.0) / static_cast<double>(x.size(0));
  weights_ = fit(design(x), classes, class_count, penalty);
}

at::Tensor Probe::design(const at::Tensor& x) const {
  const at::Tensor design = at::empty({x.size(0), x.size(1) + 1}, at::kFloat);
  design.narrow(1, 0, x.size(1)).copy_(x).sub_(mean_).mul_(scale_);
  design.select(1, -1).fill_(1);
  return design;
}

Indices Probe::predict(const at::Tensor& x) const { return to_vector<int64_t>(design(x).mm(weights_.t()).argmax(1)); }

std::pair<at::Tensor, at::Tensor> Probe::as_affine() const {
  const at::Tensor weight = weights_.slice(1, 0, -1) * scale_;
  return {weight, weights_.select(1, -1) - weight.to(at::kDouble).mv(mean_.to(at::kDouble)).to(at::kFloat)};
}

std::pair<at::Tensor, at::Tensor> logistic_regression(const at::Tensor& x, const Indices& classes, int64_t class_count,
                                                      double c, bool has_bias) {
  const at::Tensor mean = x.mean(0) * (has_bias ? 1 : 0);  // A free bias makes up for any shift.
  const at::Tensor design = at::cat({x - mean, x.new_full({x.size(0), 1}, has_bias ? 1 : 0)}, 1);
  const at::Tensor weights = fit(design, classes, class_count, 1 / (c * static_cast<double>(x.size(0))));
  const at::Tensor weight = weights.slice(1, 0, -1).contiguous();
  return {weight, weights.select(1, -1) - weight.mv(mean)};
}

Estimate probe_accuracy(const at::Tensor& x, const Labels& labels, const Indices& folds) {
  std::vector<double> correct(labels.size());
  for (int64_t fold = 0; fold <= std::ranges::max(folds); ++fold) {
    const Indices train = indices_where(labels.size(), [&](int64_t row) { return folds[row] != fold; });
    const Indices test = indices_where(labels.size(), [&](int64_t row) { return folds[row] == fold; });
    if (test.empty()) continue;
    const Probe probe(x.index_select(0, to_tensor(train)), gathered(labels.classes, train), labels.class_count);
    const Indices predicted = probe.predict(x.index_select(0, to_tensor(test)));
    for (size_t i = 0; i < test.size(); ++i) correct[test[i]] = predicted[i] == labels.classes[test[i]] ? 1 : 0;
  }
  // Each row also trains the other folds' probes, which the binomial variance leaves out. On disjoint samples of real
  // features the variance is about half as large again.
  const Indices tested = indices_where(labels.size(), [&](int64_t row) { return folds[row] >= 0; });
  const Estimate among_tested = mean_of(gathered(correct, tested));
  const double weight = std::sqrt(1.5) * labels.size() / std::ssize(tested);
  Estimate accuracy = {among_tested.value, std::vector<double>(labels.size())};
  for (size_t i = 0; i < tested.size(); ++i) accuracy.influence[tested[i]] = among_tested.influence[i] * weight;
  return accuracy;
}

double chance_accuracy(const Labels& labels) {
  return static_cast<double>(std::ranges::max(labels.class_sizes())) / static_cast<double>(labels.size());
}

}  // namespace unseen
