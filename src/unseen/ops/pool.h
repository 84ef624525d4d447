#pragma once

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// The maximum over 3 x 3 windows at stride 2, padded by 1. [batch, channels, height, width] in and out.
at::Tensor max_pool(const at::Tensor& x);

/// The mean of [batch, positions, width] over its positions, summed and returned in fp32.
at::Tensor mean_positions(const at::Tensor& x);

/// A [batch, channels, height, width] map as [batch, positions, channels]; a view when it is stored channels last.
inline at::Tensor as_positions(const at::Tensor& map) { return map.permute({0, 2, 3, 1}).flatten(1, 2); }

}  // namespace unseen::ops
