#pragma once

#include <cstdint>
#include <span>

namespace unseen::ops::kernels {

/// For each row of `width` scores, the places of the `count` largest, from the largest down. Of equal ones the earlier
/// comes first.
void find_largest(std::span<const float> scores, int64_t width, int64_t count, int64_t* places);

/// The largest value in each column of the `chosen` rows. `winners`, unless null, gets the first row that has it.
void gather_largest(const float* values, int64_t width, std::span<const int64_t> chosen, float* largest,
                    int32_t* winners);

/// In place. No result is below about 2^-64, so that none is denormal and slow.
void softmax_columns(std::span<float> scores, int64_t width);

/// For each row of a matrix of weights, the row of values whose product with it was the largest.
struct Winners {
  const int32_t* rows;
  int64_t width;
};

/// From the gradients of those products, adds those of the values and of the weights.
void spread_pulls(const Winners& winners, std::span<const float> pulls, const float* values, const float* weights,
                  float* to_values, float* to_weights);

}  // namespace unseen::ops::kernels
