#pragma once

#include "unseen/core/tensor.h"

namespace unseen {

/// The structural similarity (Wang et al. 2004) of two 8-bit images, [height, width, channels], averaged over the
/// channels and over every place of a square window of equal weights, with the sample covariance. The window is at most
/// 90 across.
double ssim(const at::Tensor& a, const at::Tensor& b, int64_t window);

}  // namespace unseen
