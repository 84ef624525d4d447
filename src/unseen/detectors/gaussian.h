#pragma once

#include "unseen/detectors/detector.h"

namespace unseen::ood {

/// One Gaussian for each class, all with one covariance.
class ClassGaussians {
 public:
  /// Its tensors, with `prefix` before their names.
  static State fit(const Moments& moments, const std::string& prefix = "");
  explicit ClassGaussians(const State& state, const std::string& prefix = "");

  /// The squared Mahalanobis distance to the nearest class. Autograd follows it if `h` asks for a gradient.
  at::Tensor distance(const at::Tensor& h) const;

 private:
  at::Tensor mean_;
  at::Tensor offsets_;
  at::Tensor normals_;
  at::Tensor whitening_;
  ops::RowBank packed_;
};

}  // namespace unseen::ood
