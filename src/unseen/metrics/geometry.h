#pragma once

#include "unseen/metrics/labels.h"

/// Each gives NaN or infinity where it is undefined, as for constant features.
namespace unseen {

/// Class-distance normalised variance (Galanti et al. 2022, arXiv:2112.15121): over pairs of classes, the mean of their
/// mean variance over the squared distance between their centres.
double cdnv(const at::Tensor& x, const Labels& labels);

/// The TwoNN estimate (Facco et al. 2017, arXiv:1803.06992), from each distinct row's two nearest neighbours.
double intrinsic_dimension(const at::Tensor& x);

}  // namespace unseen
