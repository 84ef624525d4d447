#pragma once

#include <cstdint>

/// Hand-written vector code, compiled by Highway for each instruction set and chosen at run time. Kernels see plain
/// memory, run on the calling thread, and sum in fp32.
namespace unseen::ops::kernels {

/// The bits of a bfloat16.
using Bf16 = uint16_t;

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
