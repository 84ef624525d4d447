// Loads and stores shared by the kernels. Included once per instruction set, hence the toggling guard.
#if defined(UNSEEN_OPS_KERNELS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef UNSEEN_OPS_KERNELS_LANES_INL_H
#undef UNSEEN_OPS_KERNELS_LANES_INL_H
#else
#define UNSEEN_OPS_KERNELS_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <numbers>

#include "unseen/ops/kernels/buffer.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Wide = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(Wide()));

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const float* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const Bf16* from) {
  const auto bits = hn::PromoteTo(hn::RebindToUnsigned<D>(), hn::LoadU(hn::Rebind<Bf16, D>(), from));
  return hn::BitCast(d, hn::ShiftLeft<16>(bits));
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> value, float* to) {
  hn::StoreU(value, d, to);
}

/// Rounds to nearest, ties to even. Highway's own conversion truncates in the versions that Debian ships.
template <class D>
HWY_INLINE auto bf16_bits(D /*d*/, hn::Vec<D> value) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, value);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  return hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(du, 0x7fff))));
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> value, Bf16* to) {
  const hn::Rebind<Bf16, D> half;
  hn::StoreU(hn::DemoteTo(half, hn::BitCast(hn::RebindToSigned<D>(), bf16_bits(d, value))), half, to);
}

/// Calls `step(d, i)` over [0, count): with whole vectors as far as they go, then one lane at a time.
template <class Step>
HWY_INLINE void for_lanes(int64_t count, Step step) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) step(Wide(), i);
  for (; i < count; ++i) step(Single(), i);
}

/// The sum of `term(d, i)` over [0, count).
template <class Term>
HWY_INLINE float sum_lanes(int64_t count, Term term) {
  auto even = hn::Zero(Wide());
  auto odd = even;
  int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::Add(even, term(Wide(), i));
    odd = hn::Add(odd, term(Wide(), i + lanes));
  }
  float total = hn::GetLane(hn::SumOfLanes(Wide(), hn::Add(even, odd)));
  for (; i < count; ++i) total += hn::GetLane(term(Single(), i));
  return total;
}

/// 2^x for x <= 0, to a relative error of 3e-7: the Taylor series on the fraction, and the rest in the exponent bits.
template <class D>
HWY_INLINE hn::Vec<D> exp2_negative(D d, hn::Vec<D> x) {
  const auto lowest = hn::Set(d, -64.0F);  // Far enough from denormals, which are slow, that products stay normal.
  x = hn::IfThenElse(hn::Lt(x, lowest), lowest, x);
  const auto whole = hn::Round(x);
  const auto t = hn::Mul(hn::Sub(x, whole), hn::Set(d, std::numbers::ln2_v<float>));
  auto series = hn::Set(d, 1.0F / 720);
#pragma GCC unroll 6
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, t, hn::Set(d, term));
  }
  const hn::RebindToSigned<D> di;
  return hn::Mul(series, hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(hn::NearestInt(whole), hn::Set(di, 127)))));
}

/// What gives a row mean 0 and variance 1.
struct Moments {
  HWY_INLINE Moments(const float* row, int64_t width, float epsilon) {
    const float share = 1.0F / static_cast<float>(width);
    mean = share * sum_lanes(width, [=](auto d, int64_t i) HWY_ATTR { return load(d, row + i); });
    const float squares = sum_lanes(width, [row, centre = mean](auto d, int64_t i) HWY_ATTR {
      const auto offset = hn::Sub(load(d, row + i), hn::Set(d, centre));
      return hn::Mul(offset, offset);
    });
    scale = 1 / std::sqrt(share * squares + epsilon);
  }

  template <class D>
  HWY_INLINE hn::Vec<D> normalised(D d, hn::Vec<D> x) const {
    return hn::Mul(hn::Sub(x, hn::Set(d, mean)), hn::Set(d, scale));
  }

  float mean;
  float scale;
};

}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
