#pragma once

#include <cstdint>
#include <span>

/// Kernels over one centre's distances to all rows, to each of which `offset` is still to be added.
namespace unseen::ops::kernels {

/// For each row: its nearest centre so far, the distance to that, and the distance to the second nearest.
struct Nearest {
  int32_t* centres;
  float* costs;
  float* runners_up;
};

void keep_nearest(std::span<const float> distances, float offset, int32_t centre, const Nearest& nearest);

/// Writes the smaller of each row's distance and its cost, and returns their sum.
float lower_costs(std::span<const float> distances, float offset, const float* costs, float* lowered);

}  // namespace unseen::ops::kernels
