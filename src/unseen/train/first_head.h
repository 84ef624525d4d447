#pragma once

#include "unseen/core/tensor.h"

/// A head that is fitted before training starts. From a random one, the first steps would spoil the pretrained
/// features.
namespace unseen {

/// What the cosine head's products are divided by.
constexpr double head_temperature = 0.05;

/// The places of the first rows of each class, for about `total` in all but at least `least` of each.
Indices balanced_rows(const Indices& labels, int64_t total, int64_t least);

/// [classes, width], without a bias, for embeddings at unit length. A smaller `c` keeps it shorter.
at::Tensor cosine_head(const at::Tensor& embeddings, const Indices& labels, double c = 1);

/// Of the rows; never zero.
double mean_length(const at::Tensor& embeddings);

}  // namespace unseen
