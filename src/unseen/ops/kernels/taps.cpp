#include "unseen/ops/kernels/taps.h"

#include <array>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/taps.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

/// Does whole steps of that many vectors from `at` on, and returns where it stopped.
template <int64_t Vectors, class D>
HWY_INLINE int64_t sum_steps(D d, std::span<const Tap> taps, int64_t at, int64_t count, float* out) {
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(D()));
  for (; at + Vectors * width <= count; at += Vectors * width) {
    std::array<hn::Vec<D>, Vectors> sums;
    sums.fill(hn::Zero(d));
    for (const Tap& tap : taps) {
      const auto weight = hn::Set(d, tap.weight);
#pragma GCC unroll 8
      for (int64_t v = 0; v < Vectors; ++v) sums[v] = hn::MulAdd(weight, load(d, tap.from + at + v * width), sums[v]);
    }
#pragma GCC unroll 8
    for (int64_t v = 0; v < Vectors; ++v) store(d, sums[v], out + at + v * width);
  }
  return at;
}

void sum_taps(std::span<const Tap> taps, int64_t count, float* out) {
  int64_t at = sum_steps<7>(Wide(), taps, 0, count, out);  // Seven divides a row of 224 pixels.
  at = sum_steps<1>(Wide(), taps, at, count, out);
  sum_steps<1>(Single(), taps, at, count, out);
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(sum_taps);

void sum_taps(std::span<const Tap> taps, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(sum_taps)(taps, count, out);
}

}  // namespace unseen::ops::kernels
#endif
