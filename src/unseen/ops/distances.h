#pragma once

#include <functional>
#include <span>

#include "unseen/core/tensor.h"
#include "unseen/ops/matmul.h"

namespace unseen::ops {

/// `x` minus its mean row, scaled by a power of two to at most 1, in fp32. Distances from dot products lose all their
/// digits far from the origin, and overflow on large values. A column that is constant becomes exactly zero.
struct Centred {
  explicit Centred(const at::Tensor& x);

  at::Tensor rows;
  double unit = 1;  ///< A length of 1 among `rows` is this long among `x`.
};

/// Points that are packed once, to be compared with many queries. Both must be centred alike.
class DistanceBank {
 public:
  /// `distances[p] + offset` is the squared Euclidean distance to point p. The offset is |query|^2, which is kept apart
  /// because it does not alter the order of the points.
  using Visitor = std::function<void(int64_t query, std::span<const float> distances, float offset)>;

  explicit DistanceBank(const at::Tensor& points);

  /// Visits the queries in order. Works in blocks, so that memory does not grow with their number.
  void for_each(const at::Tensor& queries, const Visitor& visit) const;

 private:
  RowBank points_;
  int64_t count_;
};

}  // namespace unseen::ops
