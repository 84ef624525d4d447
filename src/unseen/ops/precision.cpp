#include "unseen/ops/precision.h"

#include <algorithm>
#include <utility>

#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/product.h"
#include "unseen/ops/onednn.h"

namespace unseen::ops {
namespace {

using kernels::Operand;

thread_local Precision current = Precision::fp32;
thread_local const Int8Scope* quantising = nullptr;

}  // namespace

std::string name_of(Precision precision) { return precision == Precision::bf16 ? "bf16" : "fp32"; }

bool has_fast_bf16() { return kernels::can_multiply(Operand::bf16) && onednn::available() && onednn::allows_bf16(); }

bool has_fast_int8() { return kernels::can_multiply(Operand::int8); }

PrecisionScope::PrecisionScope(Precision precision) : outer_(std::exchange(current, precision)) {}

PrecisionScope::~PrecisionScope() { current = outer_; }

c10::ScalarType operand_type() { return current == Precision::bf16 ? c10::kBFloat16 : c10::kFloat; }

Int8Scope::Int8Scope(Parts parts, int64_t cost)
    : parts_(parts),
      start_(multiply_adds),
      cost_(std::max<int64_t>(cost, 1)),
      outer_(std::exchange(quantising, this)) {}

Int8Scope::~Int8Scope() { quantising = outer_; }

bool Int8Scope::covers_next_product() const {
  return parts_[std::min<size_t>((multiply_adds - start_) * parts_.size() / cost_, parts_.size() - 1)];
}

Operand next_operand(bool may_quantise) {
  if (may_quantise && quantising != nullptr && quantising->covers_next_product()) return Operand::int8;
  return current == Precision::bf16 ? Operand::bf16 : Operand::fp32;
}

}  // namespace unseen::ops
