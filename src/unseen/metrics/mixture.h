#pragma once

#include "unseen/core/tensor.h"

namespace unseen {

/// The inverse of the Cholesky factor of `covariance + ridge * I`, in fp64: `x.mm(result.t())` has unit covariance.
at::Tensor whitening_of(const at::Tensor& covariance, double ridge);

/// A ridge that makes any covariance invertible and leaves a sound one as it is, at any scale: a millionth of the mean
/// variance.
double ridge_for(const at::Tensor& covariance);

/// The covariance of centred rows, shrunk towards a multiple of the identity as Ledoit and Wolf (2004) advise.
at::Tensor ledoit_wolf(const at::Tensor& centred);

/// Gaussians that share one covariance. All its tensors are in fp64.
struct Mixture {
  at::Tensor log_weights;  ///< [components]
  at::Tensor means;        ///< [components, width]
  at::Tensor whitening;

  /// log(weight) - (squared Mahalanobis distance) / 2, as [rows, components].
  at::Tensor log_shares(const at::Tensor& x) const;
};

/// By expectation-maximisation from k-means.
Mixture fit_mixture(const at::Tensor& x, int64_t components, uint64_t seed);

}  // namespace unseen
