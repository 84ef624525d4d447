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
  Strings class_order;  ///< If the source numbers the classes that it names.
  Strings notes;
  bool classes_are_folders = false;

  /// Whether the images are a network's inputs already: floating-point, [height, width, channels].
  bool holds_inputs = false;

  /// Whether they are arrays of points. Files are known to be clouds by their names.
  bool holds_clouds = false;
  bool keeps_order = false;  ///< The first points of each cloud are a fair sample of it already.
  bool is_ready = false;     ///< They are a benchmark's, and must be neither turned nor scaled.
  bool is_framed = false;    ///< All the points of each must reach the network.

  std::function<StoredImage(const Entry&)> read;
};

/// Whether the name is that of an image file, or of a mesh's or a cloud's.
bool has_sample_extension(std::string_view name);

/// "#007": the end of the name of a row that has no name of its own. It sorts as the numbers do.
std::string row_number(int64_t row, int64_t rows);

/// Sorts the entries, sets aside those without a label, and gives classes and groups their numbers.
Catalog number(Listing& listing);
/// `source` names the listing in results and messages.
std::unique_ptr<Dataset> open_dataset(Listing listing, const std::string& source, const DataOptions& options,
                                      uint64_t seed);

Listing list_folder(const fs::path& root, const DataOptions& options);
Listing list_table(const fs::path& file, const DataOptions& options);
/// CoOp's JSON: under the name of each split, rows of a path, a class's number and its name.
Listing list_split_file(const fs::path& file, const DataOptions& options);
/// Reads each entry's name as a path from `root`. Throws, naming the list, if none is there.
void read_from(const fs::path& root, const fs::path& list, const DataOptions& options, Listing& listing);

/// "train", "val" or "test" for the usual spellings of those, and nothing for any other name.
std::string split_kind(std::string_view name);
/// Also reads "seg_train" and "val2017", which alone prove nothing: "bullet_train" and "test_tube" are classes.
std::string loose_split_kind(std::string_view name);

}  // namespace unseen
