#pragma once

#include <cstdint>

namespace unseen::ops::kernels {

/// A contiguous matrix in fp32. Up to `spare_floats` beyond its end are read.
struct Matrix {
  const float* data;
  int64_t columns;
};

constexpr int64_t spare_floats = 16;
constexpr int64_t most_outer_products = 132;

/// sums += left' right, for matrices of `count` rows, which are at most `most_outer_products`. Rows of the sums are
/// `stride` apart, and are written to in whole vectors.
void add_outer_products(Matrix left, Matrix right, int64_t count, float* sums, int64_t stride);

}  // namespace unseen::ops::kernels
