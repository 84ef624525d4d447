#pragma once

#include "unseen/core/tensor.h"

namespace unseen::ops {

/// The rows of an fp32 matrix, packed once for fast dot products with many others. Always fp32: it serves statistics.
class RowBank {
 public:
  /// `rows` is [count, width].
  explicit RowBank(const at::Tensor& rows);

  /// x rows' + offset: [n, width] in, [n, count] out. `offset` is [count], or undefined.
  at::Tensor dot(const at::Tensor& x, const at::Tensor& offset = {}) const;

 private:
  at::Tensor rows_;
};

}  // namespace unseen::ops
