#include "unseen/train/stream.h"

#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"

namespace unseen {

Stream::Stream(std::string name, const Dataset& data, Recipe recipe, Strings augmentations, bool strict)
    : Stream(std::move(name), data) {
  load_ = [&data, recipe, augmentations = std::move(augmentations), strict](int64_t row, const Random& random) {
    return load_batch(data, {&row, 1}, recipe, strict, [&](const Sample& sample) {
      return augment(sample.tensors.at("image"), augmentations, recipe, random);
    });
  };
}

Stream Stream::second_view() const {
  Stream other = *this;
  other.view_ = "second view";
  return other;
}

int64_t Stream::row_at(int64_t position, uint64_t seed) {
  if (position / size_ != epoch_) {
    epoch_ = position / size_;
    order_ = first_indices(size_);
    Random(seed, sformat("{} epoch {}", name_, epoch_)).shuffle(order_);
  }
  return order_[position % size_];
}

Batch Stream::draw(int64_t first, int64_t count, const Runtime& runtime) {
  Indices rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = row_at(first + i, runtime.seed);
  if (!load_) return {rows};
  std::vector<Batch> singles(count);
  runtime.for_each(count, [&](int64_t i) {
    singles[i] = load_(rows[i], Random(runtime.seed, sformat("{} {} {}", name_, view_, first + i)));
  });
  return concatenated(singles);
}

}  // namespace unseen
