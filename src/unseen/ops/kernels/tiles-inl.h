// The innermost step of every matrix product. Included once per instruction set, hence the toggling guard.
#if defined(UNSEEN_OPS_KERNELS_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef UNSEEN_OPS_KERNELS_TILES_INL_H
#undef UNSEEN_OPS_KERNELS_TILES_INL_H
#else
#define UNSEEN_OPS_KERNELS_TILES_INL_H
#endif

#include <cstdlib>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {

using Vec = hn::Vec<Wide>;

// A tile of sums stays in registers: 24 of the 32 that AVX-512 and Arm have, or 12 of AVX2's 16.
constexpr int64_t tile_rows = 6;
constexpr int64_t tile_vectors = lanes >= 16 || HWY_ARCH_ARM_A64 ? 4 : 2;

// AVX2 adds two products of bytes in 16 bits, which larger weights could overflow.
constexpr float largest_weight = lanes >= 16 ? 127 : 64;

// Each lane is a word: an fp32 number, two bf16 numbers or four bytes. All of a word's numbers are multiplied and their
// products added up at once, by instructions that Debian's Highway does not have yet.
inline bool can_multiply(Operand operand) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (operand == Operand::bf16) return __builtin_cpu_supports("avx512bf16");
  if (operand == Operand::int8) return __builtin_cpu_supports("avx512vnni");
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  if (operand == Operand::int8) return true;
#endif
  return operand == Operand::fp32;
}

/// The bytes of `left` are unsigned and those of `right` signed, and their sums are the bits of 32-bit integers.
template <Operand Type>
HWY_INLINE Vec add_products(Vec left, Vec right, Vec sum) {
  if constexpr (Type == Operand::fp32) return hn::MulAdd(left, right, sum);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (Type == Operand::bf16) asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
  if constexpr (Type == Operand::int8) asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
  return sum;
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
  if constexpr (Type == Operand::bf16) std::abort();
  alignas(32) static constexpr int16_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  Vec pairs;  // As one statement, or the compiler overlaps several and runs out of registers.
  asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
      : "+x"(sum.raw), "=&x"(pairs.raw)
      : "x"(left.raw), "x"(right.raw), "m"(ones));
  return sum;
#else
  std::abort();
#endif
}

/// Calls `use` with the operand type as a constant.
template <class Use>
HWY_INLINE void with_operand(Operand operand, Use use) {
  if (operand == Operand::fp32) return use(std::integral_constant<Operand, Operand::fp32>());
  if constexpr (lanes >= 8) {
    if (operand == Operand::int8) return use(std::integral_constant<Operand, Operand::int8>());
  }
  if constexpr (lanes >= 16) use(std::integral_constant<Operand, Operand::bf16>());
}

template <Operand Type, int64_t Rows, int64_t Vectors>
struct Tile {
  HWY_INLINE Tile() {
    each([](Vec& sum, int64_t, int64_t) HWY_ATTR { sum = hn::Zero(Wide()); });
  }

  /// Calls `use(sum, row, column)` on each vector of sums.
  template <class Use>
  HWY_INLINE void each(Use use) {
#pragma GCC unroll 24
    for (int64_t i = 0; i < Rows * Vectors; ++i) use(sums[i], i / Vectors, i % Vectors * lanes);
  }

  /// Adds the products of one word from each row, `left(row)`, with one row of words.
  template <class Left>
  HWY_INLINE void add(Left left, const float* right) {
    each([=](Vec& sum, int64_t row, int64_t column)
             HWY_ATTR { sum = add_products<Type>(hn::Set(Wide(), left(row)), load(Wide(), right + column), sum); });
  }

  Vec sums[Rows * Vectors];
};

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
