#pragma once

#include "unseen/core/files.h"
#include "unseen/core/text.h"

namespace unseen {

struct VotedImage {
  std::string name;
  std::string label;  ///< Empty if the table has no such column.
  int64_t selected = 0;
  int64_t annotators = 0;
};

/// From a table with a row for each image, or for each vote. Sorted by name.
std::vector<VotedImage> read_votes(const fs::path& path);

/// What the column that names an image is called, in tables where it need not be a path.
const Strings& image_column_names();

}  // namespace unseen
