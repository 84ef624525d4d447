#pragma once

#include "unseen/ops/kernels/buffer.h"

/// The transforms of Winograd's F(4 x 4, 3 x 3), over channels-last images in fp32.
namespace unseen::ops::kernels {

/// Polynomials are evaluated at 0, at infinity, and at plus and minus these, which round less than 1 and 2 would.
constexpr float near_point = 0.625F;
constexpr float far_point = 1.5F;

constexpr int64_t square_side = 4;
constexpr int64_t window_side = square_side + 2;
constexpr int64_t planes = window_side * window_side;

/// A run of the squares that cover a batch of images, and their transforms: `planes` matrices of [count, channels],
/// whose rows are `row_stride` apart.
struct Squares {
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t first;
  int64_t count;
  float* transforms;
  int64_t row_stride;
  int64_t plane_stride;

  float* plane(int64_t index) const { return transforms + index * plane_stride; }
};

/// Transforms the window around each square, with zeros beyond the image.
void transform_windows(const Squares& squares, const float* images);

/// Applies the transpose of `restore_squares`' transform to each square.
void spread_squares(const Squares& squares, const float* images);

/// images = the inverse transform + bias + residual, and at least 0 if it `rectifies`. The residual may be null.
void restore_squares(const Squares& squares, const float* bias, const float* residual, bool rectifies, float* images);

}  // namespace unseen::ops::kernels
