#pragma once

#include <span>

namespace unseen::ops::kernels {

/// Sums over points in a plane, where q = 1 / (1 + squared distance from one point to each).
struct Repulsion {
  float x;      ///< Of q^2 times the offset from each point to the one,
  float y;      ///< along either axis;
  float total;  ///< and of q.
};

Repulsion repulsion(float x, float y, std::span<const float> xs, std::span<const float> ys);

}  // namespace unseen::ops::kernels
