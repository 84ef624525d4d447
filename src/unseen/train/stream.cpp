#include "unseen/train/stream.h"

#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"

namespace unseen {

Stream::Stream(std::string name, const Dataset& data, Recipe recipe, Strings augmentations, bool strict)
    : name_(std::move(name)),
      data_(&data),
      recipe_(recipe),
      augmentations_(std::move(augmentations)),
      strict_(strict) {}

Stream Stream::second_view() const {
  Stream other = *this;
  other.view_ = "second view";
  return other;
}

int64_t Stream::row_at(int64_t position, uint64_t seed) {
  const int64_t size = data_->catalog().size();
  if (position / size != epoch_) {
    epoch_ = position / size;
    order_ = first_indices(size);
    Random(seed, sformat("{} epoch {}", name_, epoch_)).shuffle(order_);
  }
  return order_[position % size];
}

Batch Stream::draw(int64_t first, int64_t count, const Runtime& runtime) {
  Indices rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = row_at(first + i, runtime.seed);
  if (!recipe_) return {rows};
  const Recipe& recipe = *recipe_;
  std::vector<Batch> singles(count);
  runtime.for_each(count, [&](int64_t i) {
    singles[i] = load_batch(*data_, std::span(rows).subspan(i, 1), recipe, strict_, [&](const Sample& sample) {
      return augment(sample.tensors.at("image"), augmentations_, recipe,
                     Random(runtime.seed, sformat("{} {} {}", name_, view_, first + i)));
    });
  });
  Batch batch;
  std::map<std::string, std::vector<at::Tensor>> columns;
  for (const Batch& single : singles) {
    batch.rows.insert(batch.rows.end(), single.rows.begin(), single.rows.end());
    batch.skipped.insert(batch.skipped.end(), single.skipped.begin(), single.skipped.end());
    for (const auto& [name, tensor] : single.tensors) columns[name].push_back(tensor);
  }
  for (const auto& [name, tensors] : columns) batch.tensors[name] = at::cat(tensors);
  return batch;
}

}  // namespace unseen
