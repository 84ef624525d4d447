#include <regex>

#include "unseen/data/arrays.h"
#include "unseen/formats/idx.h"

namespace unseen {
namespace {

bool is_idx_name(const fs::path& file) {
  static const std::regex pattern(R"([^.].*[-._]idx[0-9]?([-._]ubyte)?(\.gz)?)", std::regex::icase);
  return std::regex_match(file.filename().string(), pattern);
}

bool holds_labels(const fs::path& file) { return folded(file.filename().string()).find("label") != std::string::npos; }

/// "t10k-images-idx3-ubyte.gz" has its labels in "t10k-labels-idx1-ubyte", gzipped or not.
fs::path labels_of(const fs::path& images) {
  std::string name = replaced(images.filename(), "images", "labels");
  name = std::regex_replace(replaced(name, ".gz", ""), std::regex("idx[34]"), "idx1");
  for (const char* ending : {"", ".gz"}) {
    fs::path file = images.parent_path() / (name + ending);
    if (file != images && fs::exists(file)) return file;
  }
  return {};
}

}  // namespace

std::vector<ImageArray> read_idx_arrays(const fs::path& source) {
  std::vector<ImageArray> arrays;
  for (const fs::path& file : files_at(source)) {
    if (!is_idx_name(file)) continue;
    if (file == source && holds_labels(file))
      throw Error(source, "it holds labels", "give the file of images; its labels are found beside it");
    // torchvision keeps each file both packed and unpacked.
    const bool is_copy = file != source && file.extension() == ".gz" && fs::exists(fs::path(file).replace_extension());
    if (holds_labels(file) || is_copy) continue;
    const std::string name = replaced(file.filename(), ".gz", "");
    const std::string split = loose_split_kind(replaced(name, "t10k", "test"));
    if (std::ranges::count(arrays, split, &ImageArray::split) > 0)
      throw Error(source, "it holds several IDX data sets", "give one file of images");
    const fs::path labels = labels_of(file);
    arrays.push_back({name, split, read_idx(file), labels.empty() ? at::Tensor() : read_idx(labels)});
  }
  return arrays;
}

}  // namespace unseen
