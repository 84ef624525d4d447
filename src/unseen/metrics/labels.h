#pragma once

#include "unseen/core/random.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// The class and the group of each row, both numbered from 0 without gaps. A group (a patient, a video) is the unit of
/// independence: no split divides one, and intervals count groups, not rows.
struct Labels {
  /// Any numbers will do. Without groups, each row is its own.
  explicit Labels(Indices class_of_row, const Indices& group_of_row = {});

  Indices classes;
  Indices groups;
  int64_t class_count = 0;
  int64_t group_count = 0;

  int64_t size() const { return std::ssize(classes); }
  Labels subset(const Indices& rows) const { return Labels(gathered(classes, rows), gathered(groups, rows)); }
  Indices class_sizes() const;
  /// How many groups each class has rows in.
  Indices groups_per_class() const;
  std::vector<Indices> rows_by_group() const;
};

/// How often each of 0 to `count - 1` occurs.
Indices histogram(const Indices& values, int64_t count);

/// The sum of the rows of each class, [classes, width], in fp64.
at::Tensor class_sums(const at::Tensor& x, const Labels& labels);

/// A fold for each row. Groups stay whole, and each class is spread over the folds as evenly as that allows.
Indices assign_folds(const Labels& labels, int64_t folds, Random random);

}  // namespace unseen
