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

struct Depthwise {
  Window window;       ///< Its side may be even.
  int64_t stride = 1;  ///< 1 or 2.
  int64_t padding = 0;
  int64_t out_height = 0;
  int64_t out_width = 0;
  const float* filters = nullptr;  ///< [side, side, channels]
  const float* bias = nullptr;
};

/// Convolves each channel of each image with its own filter.
void depthwise(const Depthwise& job, int64_t images, Buffer x, Buffer y);

/// Adds the gradient of a depthwise convolution's filters, with stride 1 and a side of at most 7, to `sums`, which is
/// [side, side, channels]. `x` and the output's `gradient` are of one type.
void depthwise_filter_gradient(const Window& window, Buffer x, Buffer gradient, float* sums);

}  // namespace unseen::ops::kernels
