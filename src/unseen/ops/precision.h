#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <string>

namespace unseen::ops {

/// The type in which a network's matrix products take their operands. Sums always accumulate in fp32.
enum class Precision : uint8_t { fp32, bf16 };

std::string name_of(Precision precision);

/// Whether this CPU multiplies bf16 in hardware. Emulating it would be slower than fp32.
bool has_fast_bf16();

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

}  // namespace unseen::ops
