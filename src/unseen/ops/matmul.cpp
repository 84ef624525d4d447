#include "unseen/ops/matmul.h"

#include <ATen/ops/linear.h>

#include "unseen/core/device.h"

namespace unseen::ops {

RowBank::RowBank(const at::Tensor& rows, const at::Tensor& offsets) {
  constexpr int64_t fewest_worth_uploading = 2 << 20;
  if (!statistics_device.is_cpu() && rows.numel() >= fewest_worth_uploading) {
    try {
      on_device_ = {rows.to(statistics_device), offsets.defined() ? offsets.to(statistics_device) : offsets};
      return;
    } catch (const c10::OutOfMemoryError&) {  // Every thread may be holding one.
      on_device_ = {};
    }
  }
  packed_ = Product({rows, offsets}, Operand::fp32);
}

at::Tensor RowBank::dot(const at::Tensor& x) const {
  if (!on_device_.weight.defined()) return packed_(x, {});
  return download(at::linear(upload(x, on_device_.weight.device()), on_device_.weight, on_device_.bias));
}

}  // namespace unseen::ops
