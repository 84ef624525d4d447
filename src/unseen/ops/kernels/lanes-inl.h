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
#include <type_traits>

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
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (std::is_same_v<D, Wide>) {  // Nothing is stored as bf16 on a CPU that lacks this instruction.
    hn::Vec<decltype(half)> bits;
    asm("vcvtneps2bf16 %1, %0" : "=v"(bits.raw) : "v"(value.raw));
    return hn::StoreU(bits, half, to);
  }
#endif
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

/// Keeps a NaN.
template <class D>
HWY_INLINE hn::Vec<D> at_least(D d, hn::Vec<D> x, float lowest) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Max(hn::Set(d, lowest), x);  // Which gives its second operand unless the first is greater.
#else
  return hn::IfThenElse(hn::Lt(x, hn::Set(d, lowest)), hn::Set(d, lowest), x);
#endif
}

/// The highest power's coefficient comes first.
template <class D, class... Rest>
HWY_INLINE hn::Vec<D> polynomial(D d, hn::Vec<D> x, float first, Rest... rest) {
  auto sum = hn::Set(d, first);
  ((sum = hn::MulAdd(sum, x, hn::Set(d, rest))), ...);
  return sum;
}

/// 2^x for x <= 0, to a relative error of 3e-7; or of 1e-4, for a result that is about to be rounded to bf16. A series
/// gives the fraction, and the rest goes in the exponent bits.
template <bool Rough = false, class D>
HWY_INLINE hn::Vec<D> exp2_negative(D d, hn::Vec<D> x) {
  x = at_least(d, x, -64);  // Far enough from denormals, which are slow, that products stay normal.
  const auto rounder = hn::Set(d, 0x1.8p23F + 127);  // Adding it leaves the biased whole part in the lowest bits.
  const auto whole = hn::Add(x, rounder);
  const auto t = hn::Sub(x, hn::Sub(whole, rounder));
  // NOLINTNEXTLINE(modernize-use-std-numbers): fitted, and only near ln 2.
  const auto series = Rough ? polynomial(d, t, 5.5171915e-2F, 0.24261117F, 0.69326096F, 0.99992806F)
                            : polynomial(d, t, 1.5403530e-4F, 1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 0.24022651F,
                                         std::numbers::ln2_v<float>, 1.0F);
  return hn::Mul(series, hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), whole))));
}

/// What gives a row mean 0 and variance 1.
struct Moments {
  template <class T>
  HWY_INLINE void find_mean(const T* row, int64_t width) {
    mean = sum_lanes(width, [=](auto d, int64_t i) HWY_ATTR { return load(d, row + i); }) / static_cast<float>(width);
  }

  template <class T>
  HWY_INLINE void find_scale(const T* row, int64_t width, float epsilon) {
    const float squares = sum_lanes(width, [row, centre = mean](auto d, int64_t i) HWY_ATTR {
      const auto offset = hn::Sub(load(d, row + i), hn::Set(d, centre));
      return hn::Mul(offset, offset);
    });
    scale = 1 / std::sqrt(squares / static_cast<float>(width) + epsilon);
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
