#include "unseen/ops/matmul.h"

#include <ATen/ops/linear.h>

#include "unseen/ops/packed.h"

namespace unseen::ops {

RowBank::RowBank(const at::Tensor& rows)
    : rows_(takes_fast_path(rows) ? onednn::pack_linear(rows, /*rows=*/256) : rows) {}

at::Tensor RowBank::dot(const at::Tensor& x, const at::Tensor& offset) const {
  return rows_.is_mkldnn() ? onednn::linear(x, rows_, offset, Activation::none) : at::linear(x, rows_, offset);
}

}  // namespace unseen::ops
