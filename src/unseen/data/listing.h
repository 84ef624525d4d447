#pragma once

#include <functional>
#include <string>
#include <vector>

#include "unseen/data/dataset.h"
#include "unseen/formats/image.h"

namespace unseen {

/// One sample as its source describes it. A string is empty where the source says nothing.
struct Entry {
  std::string name;
  std::string label;
  std::string split;
  std::string group;
  int64_t position = 0;  ///< For the source's own use.
};

/// What each kind of source gives `open_dataset`, which then chooses the split and numbers the classes.
struct Listing {
  std::vector<Entry> entries;
  std::vector<Entry> empty_classes;
  Strings notes;
  bool classes_are_folders = false;

  std::function<Image(const Entry&)> read;
};

Listing list_folder(const fs::path& root, const DataOptions& options);
Listing list_table(const fs::path& file, const DataOptions& options);

/// "train", "val" or "test" for the usual spellings of those, and nothing for any other name.
std::string split_kind(std::string_view name);
/// Also reads "seg_train" and "val2017", which alone prove nothing: "bullet_train" and "test_tube" are classes.
std::string loose_split_kind(std::string_view name);

}  // namespace unseen
