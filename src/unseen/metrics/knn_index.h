#pragma once

#include "unseen/metrics/estimate.h"

namespace unseen {

/// The share of a row's k nearest neighbours (Euclidean) that are of its class, averaged over rows (Dyballa et al.
/// 2024, arXiv:2405.01524). k is the number of other rows in its class, so that perfect separation scores 1. The rows
/// of its own group are neither neighbours nor counted in k. Rows at the same distance share the last places, so
/// constant features score chance. Every class must have rows in two groups.
/// A `fixed_k` above 0 serves for every row instead, as far as there are that many others.
Estimate knn_index(const at::Tensor& x, const Labels& labels, int64_t fixed_k = 0);

/// What perfect separation scores, which is below 1 if a class has too few rows for a fixed k.
double knn_index_ceiling(const Labels& labels, int64_t fixed_k);

/// What the index gives when distances say nothing of the classes.
double chance_knn_index(const Labels& labels);

}  // namespace unseen
