#include <regex>

#include "unseen/core/format.h"
#include "unseen/data/listing.h"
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

std::string split_of(const fs::path& file) {
  for (const std::string& word : split(folded(file.filename().string()), ' ')) {
    if (word == "t10k") return "test";
    if (!split_kind(word).empty()) return split_kind(word);
  }
  return "";
}

}  // namespace

std::vector<fs::path> find_idx_files(const fs::path& source) {
  if (!fs::is_directory(source)) {
    if (!is_idx_name(source)) return {};
    if (holds_labels(source))
      throw Error(source, "it holds labels", "give the file of images; its labels are found beside it");
    return {source};
  }
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(source)) {
    // torchvision keeps each file both packed and unpacked.
    const bool is_copy = file.extension() == ".gz" && fs::exists(fs::path(file).replace_extension());
    if (is_idx_name(file) && !holds_labels(file) && !is_copy) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

Listing list_idx(const std::vector<fs::path>& files) {
  Listing listing;
  std::vector<at::Tensor> arrays;
  Strings splits;
  for (const fs::path& file : files) {
    const std::string split = split_of(file);
    if (contains(splits, split))
      throw Error(file.parent_path(), "it holds several IDX data sets", "give one file of images");
    splits.push_back(split);
    at::Tensor images = read_idx(file);
    if (images.dim() == 3) images = images.unsqueeze(3);
    if (images.dim() != 4 || (images.size(3) != 1 && images.size(3) != 3)) {
      throw Error(file, c10::str("its array has shape ", images.sizes()), "give one of [images, height, width]");
    }
    const int64_t count = images.size(0);
    const fs::path label_file = labels_of(file);
    const at::Tensor labels = label_file.empty() ? at::Tensor() : read_idx(label_file);
    if (labels.defined() && labels.sizes() != at::IntArrayRef(count)) {
      throw Error(label_file, c10::str("its array has shape ", labels.sizes(), ", but there are ", count, " images"),
                  "take images and labels from the same split");
    }
    const std::string stem = replaced(file.filename(), ".gz", "");
    for (int64_t i = 0; i < count; ++i) {
      listing.entries.push_back({.name = sformat("{}#{:0{}}", stem, i, std::to_string(count - 1).size()),
                                 .label = labels.defined() ? std::to_string(elements<uint8_t>(labels)[i]) : "",
                                 .split = split,
                                 .position = i * std::ssize(files) + std::ssize(arrays)});
    }
    arrays.push_back(images.expand({-1, -1, -1, 3}));
  }
  listing.read = [arrays](const Entry& entry) {
    const auto [row, array] = std::div(entry.position, std::ssize(arrays));
    return Image{arrays[array][row].contiguous()};
  };
  return listing;
}

}  // namespace unseen
