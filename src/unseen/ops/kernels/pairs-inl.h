// Products of bf16 numbers, two to each 32-bit lane. Included once per instruction set, hence the toggling guard.
#if defined(UNSEEN_OPS_KERNELS_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef UNSEEN_OPS_KERNELS_PAIRS_INL_H
#undef UNSEEN_OPS_KERNELS_PAIRS_INL_H
#else
#define UNSEEN_OPS_KERNELS_PAIRS_INL_H
#endif

#include <cstdlib>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {

using Vec = hn::Vec<Wide>;

// One instruction multiplies both numbers of each pair. Debian's Highway does not have it yet.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
inline bool can_pair() { return __builtin_cpu_supports("avx512bf16"); }
HWY_INLINE Vec add_pair_products(Vec a, Vec b, Vec sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}
#else
inline bool can_pair() { return false; }
HWY_INLINE Vec add_pair_products(Vec /*a*/, Vec /*b*/, Vec /*sum*/) { std::abort(); }
#endif

/// Two rows, interleaved, as one row of pairs. A null row is zeros.
HWY_INLINE void pair_rows(const Bf16* first, const Bf16* second, int64_t count, float* to) {
  for_lanes(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto widened = [=](const Bf16* row) HWY_ATTR { return row != nullptr ? load(d, row + i) : hn::Zero(d); };
    const auto low = hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), widened(first)));
    store(d, hn::Or(hn::BitCast(d, low), widened(second)), to + i);
  });
}

}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
