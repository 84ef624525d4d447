#pragma once

#include <functional>
#include <span>

#include "unseen/data/dataset.h"
#include "unseen/data/recipe.h"

namespace unseen {

struct Batch {
  Indices rows;          ///< The samples that could be read.
  NamedTensors tensors;  ///< Their tensors, stacked; "image" is the network's input. Empty if none could be read.
  std::vector<Skipped> skipped;
  std::vector<Strings> changes;  ///< To each of the rows.
  Indices deferred;              ///< Clouds of another size than these, which need another batch.
};

/// Their rows, tensors and skipped samples.
Batch concatenated(std::span<const Batch> parts);

/// Gives a sample's image at the size of the network's input, in place of `Recipe::frame`.
using Framing = std::function<at::Tensor(const Sample&)>;

/// A sample that cannot be read is set aside, never replaced; or, if `strict`, its Error is thrown. One
/// that `is_known` is left out. The images end up on `device`.
Batch load_batch(const Dataset& data, std::span<const int64_t> rows, const Recipe& recipe, bool strict,
                 const Framing& framing = {}, const IsKnown& is_known = {}, c10::Device device = c10::kCPU);

}  // namespace unseen
