#pragma once

#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops::kernels {

/// sum = a + factor * b
void add(const float* a, Buffer b, float factor, int64_t count, float* sum);

void layer_norm(Buffer x, int64_t rows, int64_t width, const float* weight, const float* bias, float epsilon, Buffer y);

void mean_rows(Buffer x, int64_t rows, int64_t width, float* mean);

/// At stride 2 over one [height, width, channels] image. A NaN in a window gives NaN.
void max_pool(Buffer x, int64_t height, int64_t width, int64_t channels, int64_t side, int64_t padding, Buffer y);

}  // namespace unseen::ops::kernels
