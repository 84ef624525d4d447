#pragma once

#include "unseen/ops/product.h"

namespace unseen::ops {

/// The rows of an fp32 matrix, packed once for fast dot products with many others. Always fp32: it serves statistics.
/// A large one is kept, and multiplied, on the thread's `statistics_device`.
class RowBank {
 public:
  /// `rows` is [count, width], and `offsets` is [count] or undefined.
  explicit RowBank(const at::Tensor& rows, const at::Tensor& offsets = {});

  /// x rows' + offsets: [n, width] in, [n, count] out, both on the CPU.
  at::Tensor dot(const at::Tensor& x) const;

 private:
  int64_t count_;
  Product packed_;
  Affine on_device_;
};

}  // namespace unseen::ops
