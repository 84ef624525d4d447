#pragma once

#include <cstdint>

/// Hand-written vector code, compiled by Highway for each instruction set and chosen at run time. Kernels see plain
/// memory, run on the calling thread, and sum in fp32.
namespace unseen::ops::kernels {

/// The bits of a bfloat16.
using Bf16 = uint16_t;

/// What a product multiplies. It reads words, each of which holds one, two or four numbers.
enum class Operand : uint8_t { fp32, bf16, int8 };

constexpr int64_t word_bytes = 4;

constexpr int64_t numbers_per_word(Operand operand) { return int64_t{1} << static_cast<int>(operand); }

constexpr int64_t rounded_up(int64_t size, int64_t step) { return (size + step - 1) / step * step; }

/// A byte stands for (byte - zero) * step.
struct Quantiser {
  float step;
  float zero;
};

/// Contiguous numbers, stored as fp32 or bf16.
struct Buffer {
  void* data = nullptr;
  bool is_bf16 = false;

  /// Calls `use` with a pointer of the right type.
  template <class Use>
  void visit(Use use) const {
    is_bf16 ? use(static_cast<Bf16*>(data)) : use(static_cast<float*>(data));
  }
};

}  // namespace unseen::ops::kernels
