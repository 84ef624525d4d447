#pragma once

#include "unseen/data/corruptions/corruption.h"

namespace unseen {

/// Corrupted images that are on disk.
struct StoredCondition {
  Condition condition;
  fs::path source;  ///< A folder of classes, a file of clouds, or an array of the five severities in turn.
};

/// Those at `source`, in the layout of ImageNet-C, <corruption>/<severity>/<class>/, of CIFAR-C, <corruption>.npy, or
/// of ModelNet-C. It may be any level of that, or hold a folder for each group of corruptions.
std::vector<StoredCondition> find_stored_conditions(const fs::path& source);

}  // namespace unseen
