#pragma once

#include "unseen/metrics/labels.h"

namespace unseen {

/// The singular values of uncentred features, in fp64, and the measures that come from them.
class Spectrum {
 public:
  /// `log_me` needs the `labels`, which may otherwise be null.
  Spectrum(const at::Tensor& x, const Labels* labels);

  /// The exponential of the entropy of the singular values (Garrido et al. 2023, arXiv:2210.02885).
  double rank_me() const;

  /// The log evidence per row of a Bayesian linear model of each class against the rest, averaged over the classes (You
  /// et al. 2021, arXiv:2102.11005). It counts every column, even when there are fewer rows.
  double log_me() const;

 private:
  int64_t rows_;
  at::Tensor squares_;      ///< [min(rows, width)]
  at::Tensor class_sizes_;  ///< [classes]
  at::Tensor targets_;      ///< [min(rows, width), classes]: each class's 0/1 target along each left singular vector.
};

}  // namespace unseen
