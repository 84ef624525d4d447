#pragma once

#include "unseen/ops/kernels/buffer.h"

/// Kernels that slide a window over one [height, width, channels] image.
namespace unseen::ops::kernels {

struct Window {
  int64_t height = 0;  ///< Of the image.
  int64_t width = 0;
  int64_t channels = 0;
  int64_t side = 0;  ///< Odd, and centred on each position.
};

/// The mean of `x` over the part of each window that is inside the image, minus `x`; or the transpose of that map.
void pool_difference(const Window& window, const float* x, bool transposed, float* y);

/// Adds the gradient of a depthwise convolution's filters, with stride 1 and a side of at most 7, to `sums`, which is
/// [side, side, channels]. `x` and the output's `gradient` are of one type.
void depthwise_filter_gradient(const Window& window, Buffer x, Buffer gradient, float* sums);

}  // namespace unseen::ops::kernels
