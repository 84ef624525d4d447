#pragma once

#include "unseen/metrics/estimate.h"

namespace unseen {

/// Multinomial logistic regression on standardised features with an L2 penalty: the model that scikit-learn fits as
/// `StandardScaler` and `LogisticRegression(C=1)`.
class Probe {
 public:
  /// `classes` are the rows' labels, below `class_count`.
  Probe(const at::Tensor& x, const Indices& classes, int64_t class_count);

  Indices predict(const at::Tensor& x) const;
  /// The same classifier on features as they are: a weight, [classes, width], and a bias.
  std::pair<at::Tensor, at::Tensor> as_affine() const;

 private:
  /// Standardised, with a column of ones for the intercept.
  at::Tensor design(const at::Tensor& x) const;

  at::Tensor mean_;
  at::Tensor scale_;
  at::Tensor weights_;  ///< [classes, width + 1]
};

/// The weight and the bias that minimise `c` times the summed cross-entropy plus half the weight's squared length, on
/// features as they are. Unless it `has_bias`, that is zero.
std::pair<at::Tensor, at::Tensor> logistic_regression(const at::Tensor& x, const Indices& classes, int64_t class_count,
                                                      double c, bool has_bias = true);

/// Accuracy when each fold is predicted by a probe that was fitted, and standardised, on the others. Rows of
/// fold -1 are fitted to, and never predicted.
Estimate probe_accuracy(const at::Tensor& x, const Labels& labels, const Indices& folds);

/// The accuracy of always naming the largest class.
double chance_accuracy(const Labels& labels);

}  // namespace unseen
