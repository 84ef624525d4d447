#include "unseen/ops/precision.h"

#include <utility>

#include "unseen/ops/onednn.h"

namespace unseen::ops {
namespace {

thread_local Precision current = Precision::fp32;

}  // namespace

std::string name_of(Precision precision) { return precision == Precision::bf16 ? "bf16" : "fp32"; }

bool has_fast_bf16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16") && onednn::available() && onednn::allows_bf16();
#else
  return false;
#endif
}

PrecisionScope::PrecisionScope(Precision precision) : outer_(std::exchange(current, precision)) {}

PrecisionScope::~PrecisionScope() { current = outer_; }

c10::ScalarType operand_type() { return current == Precision::bf16 ? c10::kBFloat16 : c10::kFloat; }

}  // namespace unseen::ops
