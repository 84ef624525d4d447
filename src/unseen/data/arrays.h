#pragma once

#include <string>
#include <vector>

#include "unseen/data/listing.h"

namespace unseen {

/// Images that are stored as one array.
struct ImageArray {
  std::string name;  ///< Row i is "<name>#<i>".
  std::string split;
  at::Tensor images;  ///< 8-bit: [n, height, width], or with 1 or 3 channels last or first.
  at::Tensor labels;  ///< Whole numbers, [n] or [n, 1]; undefined if there are none.
  Strings class_names;
  std::string labels_from;  ///< Their file, where there was a choice.
};

// Each gives the arrays that `source` is or, if it is a folder, holds; and none if it is not of that format.
std::vector<ImageArray> read_idx_arrays(const fs::path& source);
std::vector<ImageArray> read_numpy_arrays(const fs::path& source);
std::vector<ImageArray> read_cifar_arrays(const fs::path& source);

/// The arrays in `source`, of whichever format.
std::vector<ImageArray> read_arrays(const fs::path& source);

Listing list_arrays(const fs::path& source, std::vector<ImageArray> arrays);

/// The files in a folder, in order; or just `source`, if it is a file.
std::vector<fs::path> files_at(const fs::path& source);

}  // namespace unseen
