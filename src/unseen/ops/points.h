#pragma once

#include "unseen/core/tensor.h"

/// Operators on sets of points, [batch, points, width], in fp32. A `chosen` is [batch, rows, count], and holds
/// positions among the points of each set.
namespace unseen::ops {

/// The dot product of each row of `a` with each row of `b`, within each set.
at::Tensor products(const at::Tensor& a, const at::Tensor& b);

/// Along the last axis, the places of the `count` largest, from the largest down.
at::Tensor largest(const at::Tensor& scores, int64_t count);

/// For each point, the `count` nearest of its set, itself included, from the nearest on.
at::Tensor nearest_points(const at::Tensor& x, int64_t count);

/// [batch, rows, count, width]
at::Tensor gather_points(const at::Tensor& x, const at::Tensor& chosen);
/// The same, reduced over the `count` without being made. `weights` are undefined, or of the shape of `chosen`.
at::Tensor gather_max(const at::Tensor& x, const at::Tensor& chosen);
at::Tensor gather_sum(const at::Tensor& x, const at::Tensor& chosen, const at::Tensor& weights = {});

/// The maximum over all the points: [batch, width].
at::Tensor max_points(const at::Tensor& x);

/// The same of x weight', which is not kept. Its gradient touches only the points that won.
at::Tensor max_of_products(const at::Tensor& x, const at::Tensor& weight);

/// Over the points of all the sets, the mean of x' x and then, as a last row, that of x: [width + 1, width].
at::Tensor raw_moments(const at::Tensor& x);

/// Over the points, for each channel. It may write over `scores`.
at::Tensor softmax_points(const at::Tensor& scores);

}  // namespace unseen::ops
