#pragma once

#include <string>
#include <vector>

#include "unseen/features/features.h"
#include "unseen/features/row_labels.h"

namespace unseen {

/// The shallowest layer first.
using FeatureArrays = std::vector<FeatureArray>;

/// Each matrix is a layer; arrays named as labels, groups, classes or paths are those. `source` names them all.
/// `labels`, if given, is the value of --labels, and takes the place of any among the arrays.
Features foreign_features(FeatureArrays arrays, const std::string& source, const std::string& labels);

/// A file from `unseen features`, or an npy, npz or safetensors file from another tool. It is mapped where it can be.
Features open_features(const fs::path& path, const std::string& labels);

}  // namespace unseen
