#pragma once

#include "unseen/data/corruptions/corruption.h"

namespace unseen {

/// Corrupted images that are on disk.
struct StoredCondition {
  Condition condition;
  fs::path source;  ///< A folder of classes; or an array that holds the five severities in turn.
};

/// Those at `source`, in the layout of ImageNet-C, <corruption>/<severity>/<class>/, or of CIFAR-C, <corruption>.npy.
/// It may be any level of that, or hold a folder for each group of corruptions.
std::vector<StoredCondition> find_stored_conditions(const fs::path& source);

}  // namespace unseen
