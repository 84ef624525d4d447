#pragma once

#include "unseen/core/random.h"
#include "unseen/core/runtime.h"
#include "unseen/data/batch.h"

namespace unseen {

/// An endless supply of augmented samples, shuffled anew for each epoch. What stands at a position depends on that
/// position and the seed alone, so a run can resume anywhere.
class Stream {
 public:
  /// Gives one of the samples, augmented, as a batch.
  using Loader = std::function<Batch(int64_t row, const Random&)>;

  /// `name` keeps the random choices of two streams apart.
  Stream(std::string name, int64_t size, Loader load) : name_(std::move(name)), size_(size), load_(std::move(load)) {}

  /// Of images.
  Stream(std::string name, const Dataset& data, Recipe recipe, Strings augmentations, bool strict);

  /// Gives only the rows, for an objective that holds what it needs of them.
  Stream(std::string name, const Dataset& data) : Stream(std::move(name), data.catalog().size(), {}) {}

  /// The same rows in the same order, augmented independently.
  Stream second_view() const;

  /// Samples that cannot be read are set aside, which leaves the batch that much smaller.
  Batch draw(int64_t first, int64_t count, const Runtime& runtime);

 private:
  int64_t row_at(int64_t position, uint64_t seed);

  std::string name_;
  std::string view_ = "view";
  int64_t size_;
  Loader load_;
  int64_t epoch_ = -1;
  Indices order_;
};

}  // namespace unseen
