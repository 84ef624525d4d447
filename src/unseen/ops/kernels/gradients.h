#pragma once

#include "unseen/ops/kernels/buffer.h"

/// The row-by-row kernels that only training needs.
namespace unseen::ops::kernels {

/// Replaces `x` by its GELU, the exact or the quick one, and writes the derivative to `slopes`, of the same type.
void gelu_and_slope(Buffer x, int64_t count, bool is_quick, Buffer slopes);

/// out = factor * slopes * x, whose columns are added to `sums`. `slopes` and `out` are of one type, and may be null.
void scale_and_sum(Buffer x, Buffer slopes, float factor, int64_t rows, int64_t width, Buffer out, float* sums);

/// Writes the gradient of `x`, and adds those of the weight and then the bias to `sums`, which is [2 * width].
void layer_norm_backward(const float* x, Buffer gradient, int64_t rows, int64_t width, const float* weight,
                         float epsilon, float* x_gradient, float* sums);

}  // namespace unseen::ops::kernels
