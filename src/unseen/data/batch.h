#pragma once

#include <span>

#include "unseen/data/dataset.h"
#include "unseen/data/recipe.h"

namespace unseen {

struct Batch {
  Indices rows;          ///< The samples that could be read.
  NamedTensors tensors;  ///< Their tensors, stacked; "image" is the network's input. Empty if none could be read.
  std::vector<Skipped> skipped;
  Strings changes;  ///< One entry for each change to each image.
};

/// A sample that cannot be read is set aside, never replaced; or, if `strict`, its Error is thrown.
Batch load_batch(const Dataset& data, std::span<const int64_t> rows, const Recipe& recipe, bool strict);

}  // namespace unseen
