#pragma once

#include <array>

#include "unseen/core/tensor.h"

namespace unseen {

struct PrincipalAxes {
  at::Tensor axes;       ///< [count, width], orthonormal.
  at::Tensor variances;  ///< The mean square of the rows along each axis, largest first.
};

/// The leading axes of `x`, which is not centred here, by subspace iteration (Halko et al. 2011). There are at most
/// `count`. More rounds sharpen the last of them.
PrincipalAxes principal_axes(const at::Tensor& x, int64_t count, int rounds);

struct Projection {
  at::Tensor points;                ///< [rows, 2]
  std::array<double, 2> explained;  ///< The share of the variance along each axis; 0 for constant features.
};

/// The rows on their first two principal components.
Projection project_2d(const at::Tensor& x);

}  // namespace unseen
