#pragma once

#include "unseen/detectors/detector.h"

/// OpenMax (Bendale and Boult 2016), with Euclidean distances between vectors that start with the logits.
namespace unseen::ood {

/// Each class's centre, and the Weibull tail of the distances to it, from the correctly classified rows.
State fit_tails(const Fitting& fitting, const Reader& rows, const std::function<at::Tensor(const Rows&)>& vectors_of);

/// The logit of an unknown class, and then those of the others after the first `ranks` have given up a part to it.
at::Tensor open_logits(const State& tails, const at::Tensor& vectors, int64_t ranks);

}  // namespace unseen::ood
