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

}  // namespace unseen::ops::kernels
