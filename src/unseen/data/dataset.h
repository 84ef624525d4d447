#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "unseen/data/catalog.h"
#include "unseen/formats/safetensors.h"

namespace unseen {

struct Sample {
  int64_t index = 0;
  std::string name;
  NamedTensors tensors;    ///< "image" is [height, width, 3], 8-bit RGB; or a point cloud.
  Strings changes;         ///< See Image::changes.
  bool is_framed = false;  ///< The image is as the network is to get it, and must not be cropped again.
  at::Tensor depth;        ///< See Image::depth. It stands in for the image where an encoder takes depth maps.
};

/// Told the digest of a sample's content, says whether the caller can do without the sample.
using IsKnown = std::function<bool(int64_t index, const std::string& digest)>;

class Dataset {
 public:
  explicit Dataset(Catalog catalog) : catalog_(std::move(catalog)) {}
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  const Catalog& catalog() const { return catalog_; }
  /// May be called from several threads at once. Throws an Error if this sample cannot be read.
  virtual Sample load(int64_t index) const = 0;
  /// The same, but nothing is decoded or returned for a sample that `is_known`. A data set need not ask.
  virtual std::optional<Sample> load_unless(int64_t index, const IsKnown& /*is_known*/) const { return load(index); }

 private:
  Catalog catalog_;
};

/// How to read DATA.
struct DataOptions {
  Strings split;
  Selection selection;
  std::string class_map;
  std::string root;
  std::string path_column;
  std::string label_column;
  std::string group_column;
  bool no_exif = false;
  std::string up = "auto";

  // No option sets these.
  bool class_map_may_miss = false;  ///< The map serves several data sets.
  bool needs_no_labels = false;     ///< If some images have no label, all lose theirs and none is skipped.
  Strings split_order;              ///< If given, the first of these that the data has is used, without a note.

  void describe(Fields& fields);
};

/// `source` is a folder of classes or splits, a list file, or arrays (IDX, NumPy, CIFAR, HDF5).
std::unique_ptr<Dataset> open_dataset(const std::string& source, const DataOptions& options, uint64_t seed);

/// Which of the `present` splits of `source` the user means by `typed`, in `option`.
std::string find_split(const Strings& present, const std::string& typed, const std::string& source,
                       const std::string& option);

}  // namespace unseen
