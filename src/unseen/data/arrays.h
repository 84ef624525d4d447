#pragma once

#include <string>
#include <vector>

#include "unseen/data/listing.h"

namespace unseen {

inline const Strings label_words = {"labels", "label", "y", "targets", "target"};

/// Images that are stored as one array.
struct ImageArray {
  std::string name;  ///< Row i is "<name>#<i>".
  std::string split;
  at::Tensor images;  ///< 8-bit: [n, height, width], or with 1 or 3 channels last or first. Or clouds.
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

/// Images of any of those shapes as [n, height, width, 3]. `where` is for messages.
at::Tensor as_rgb(const at::Tensor& images, const std::string& where);
/// The class of each of `count` rows: its number, or its name in `class_names`; "" for -1.
Strings label_names(const at::Tensor& labels, int64_t count, const Strings& class_names, const std::string& where);
/// The .npy file beside `file` that its name marks as holding its labels. `words` are what such data is called.
std::optional<fs::path> labels_beside(const fs::path& file, const Strings& words);

Listing list_arrays(const fs::path& source, std::vector<ImageArray> arrays);

/// The files in a folder, in order; or just `source`, if it is a file.
std::vector<fs::path> files_at(const fs::path& source);

}  // namespace unseen
