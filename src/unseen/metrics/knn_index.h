#pragma once

#include "unseen/metrics/estimate.h"

namespace unseen {

/// The share of a row's k nearest neighbours (Euclidean) that are of its class, averaged over rows (Dyballa et al.
/// 2024, arXiv:2405.01524). k is the number of other rows in its class, so that perfect separation scores 1. The rows
/// of its own group are neither neighbours nor counted in k. Rows at the same distance share the last places, so
/// constant features score chance. Every class must have rows in two groups.
Estimate knn_index(const at::Tensor& x, const Labels& labels);

/// What the index gives when distances say nothing of the classes.
double chance_knn_index(const Labels& labels);

}  // namespace unseen
