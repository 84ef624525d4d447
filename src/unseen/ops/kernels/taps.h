#pragma once

#include <cstdint>
#include <span>

namespace unseen::ops::kernels {

struct Tap {
  const float* from;
  float weight;
};

/// out[i] is the sum over the taps of weight * from[i], for each i below `count`.
void sum_taps(std::span<const Tap> taps, int64_t count, float* out);

}  // namespace unseen::ops::kernels
