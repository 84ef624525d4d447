#pragma once

#include <c10/core/ScalarType.h>

#include <bitset>
#include <cstdint>
#include <string>

#include "unseen/ops/kernels/buffer.h"

namespace unseen::ops {

/// The type in which a network's matrix products take their operands. Sums always accumulate in fp32.
enum class Precision : uint8_t { fp32, bf16 };

std::string name_of(Precision precision);

/// Whether this CPU multiplies that type in hardware. Emulating it would be slower than fp32.
bool has_fast_bf16();
bool has_fast_int8();

/// Sets the precision of the operators that this thread calls, for as long as it lives.
class PrecisionScope {
 public:
  explicit PrecisionScope(Precision precision);
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;
  ~PrecisionScope();

 private:
  Precision outer_;
};

/// The operand type that the innermost PrecisionScope asks for; fp32 outside any.
c10::ScalarType operand_type();

/// A network is cut, from its input on, into this many parts of equal arithmetic. A product is in the one where it
/// starts.
using Parts = std::bitset<16>;

/// Makes the CPU's products in some parts of one forward pass take int8 operands. What passes between them stays in the
/// type of the PrecisionScope.
class Int8Scope {
 public:
  /// `cost` is the multiply-adds of the whole network, for the whole batch.
  Int8Scope(Parts parts, int64_t cost);
  Int8Scope(const Int8Scope&) = delete;
  Int8Scope& operator=(const Int8Scope&) = delete;
  ~Int8Scope();

  bool covers_next_product() const;

 private:
  Parts parts_;
  int64_t start_;
  int64_t cost_;
  const Int8Scope* outer_;
};

/// For the CPU's next product, whose cost is yet to be counted.
kernels::Operand next_operand(bool may_quantise = true);

}  // namespace unseen::ops
