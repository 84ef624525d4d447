#pragma once

#include <string>
#include <vector>

#include "unseen/core/text.h"
#include "unseen/metrics/labels.h"

namespace unseen {

/// A number that describes a layer. Unlike an index, it has no interval and names no best layer.
struct MeasureInfo {
  std::string name;
  std::string title;
  std::string meaning;
  bool needs_labels = false;
};

const std::vector<MeasureInfo>& layer_measures();
/// Those, and CKA, which is of two layers.
std::vector<MeasureInfo> all_measures();

/// The named measures of one layer, in that order; not finite where one is undefined. `labels` may be null if none of
/// them needs any.
std::vector<double> measure_layer(const at::Tensor& x, const Labels* labels, const Strings& names);

}  // namespace unseen
