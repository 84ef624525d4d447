#pragma once

#include <optional>
#include <string>

#include "unseen/data/listing.h"

/// The labels, groups and paths that come with features from other tools.
namespace unseen {

/// One of the arrays that another tool has saved: numbers, or text.
struct FeatureArray {
  std::string name;
  at::Tensor numbers;  ///< Undefined for text.
  Strings texts;
};
/// From the bytes of an .npy file.
FeatureArray read_feature_array(const std::string& name, const Mapping& bytes, const std::string& where);

/// One text for each row; empty ones if there is no such array.
Strings texts_of(const std::optional<FeatureArray>& array, int64_t rows, const std::string& source,
                 const Strings& class_names = {});

/// Labels the rows as the value of --labels says: an .npy file, a list, or a table, which may also give groups. A table
/// with paths is joined by them if the rows are `named_by_path`.
void apply_labels(const std::string& value, bool named_by_path, Listing& rows);

}  // namespace unseen
