#include "unseen/features/finished_passes.h"

namespace unseen {

std::optional<Shelf::Row> FinishedPasses::find(const Extractor& wanted, const Arithmetic& arithmetic,
                                               const std::string& digest) const {
  const std::shared_lock lock(mutex_);
  if (!images_.contains(wanted.model)) return std::nullopt;
  const auto& images = images_.at(wanted.model);
  const auto image = images.find(digest + arithmetic.key());
  if (image == images.end()) return std::nullopt;
  Shelf::Row row = {.changes = image->second.changes};
  for (const PooledLayer& output : wanted.outputs) {
    const auto vector = image->second.vectors.find(output.key());
    if (vector == image->second.vectors.end()) return std::nullopt;
    row.vectors.push_back(vector->second);
  }
  return row;
}

void FinishedPasses::add(const Extractor& made, const Arithmetic& arithmetic, const std::string& digest,
                         const Shelf::Row& row) {
  constexpr size_t most_bytes = size_t{3} << 30;
  const std::unique_lock lock(mutex_);
  if (bytes_ > most_bytes) return;
  Image& image = images_[made.model][digest + arithmetic.key()];
  image.changes = row.changes;
  for (size_t i = 0; i < row.vectors.size(); ++i) {
    if (image.vectors.emplace(made.outputs[i].key(), row.vectors[i]).second) bytes_ += row.vectors[i].nbytes();
  }
}

}  // namespace unseen
