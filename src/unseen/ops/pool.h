#pragma once

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// The maximum over windows at stride 2. [batch, channels, height, width] in and out.
at::Tensor max_pool(const at::Tensor& x, int64_t side, int64_t padding);

/// The mean of an fp32 map over a window of odd `side` around each position, minus the map.
at::Tensor pool_difference(const at::Tensor& x, int64_t side);

/// The mean of [batch, positions, width] over its positions, summed and returned in fp32.
at::Tensor mean_positions(const at::Tensor& x);

// Views between a map, [batch, channels, height, width], a grid, [batch, height, width, channels], and tokens,
// [batch, positions, channels]. Maps are stored channels last, so none of them copies.
inline at::Tensor as_grid(const at::Tensor& map) { return map.permute({0, 2, 3, 1}); }
inline at::Tensor as_positions(const at::Tensor& map) { return as_grid(map).flatten(1, 2); }
inline at::Tensor as_map(const at::Tensor& grid) { return grid.permute({0, 3, 1, 2}); }
inline at::Tensor as_map(const at::Tensor& tokens, int64_t height) { return as_map(tokens.unflatten(1, {height, -1})); }

}  // namespace unseen::ops
