#include "unseen/data/arrays.h"

#include "unseen/core/format.h"

namespace unseen {

at::Tensor as_rgb(const at::Tensor& images, const std::string& where) {
  at::Tensor grid = images.dim() == 3 ? images.unsqueeze(3) : images;
  const auto has_channels = [&](int axis) { return grid.size(axis) == 1 || grid.size(axis) == 3; };
  const bool is_one_image = images.dim() == 3 && images.size(2) <= 4;
  if (is_one_image || grid.dim() != 4 || has_channels(1) == has_channels(3)) {
    throw Error(where, c10::str("its images have shape ", images.sizes()),
                "give [images, height, width], with 1 or 3 channels last or first");
  }
  if (grid.scalar_type() != at::kByte) {
    throw Error(where, c10::str("its images are of type ", grid.scalar_type(), ", whose range is not known"),
                "save them as uint8, from 0 to 255");
  }
  if (!has_channels(3)) grid = grid.permute({0, 2, 3, 1});
  require_few_pixels(grid.size(1), grid.size(2), where);
  if (constexpr int64_t most = 20'000'000; grid.size(0) > most)
    throw Error(where, sformat("it holds {}; the limit is {}", counted(grid.size(0), "image"), with_commas(most)),
                "split it");
  return grid.expand({-1, -1, -1, 3});
}

Strings label_names(const at::Tensor& labels, int64_t count, const Strings& class_names, const std::string& where) {
  if (!labels.defined()) return Strings(count);
  if (labels.dim() == 0 || labels.size(0) != count || labels.numel() != count) {
    throw Error(where, c10::str("its labels have shape ", labels.sizes(), ", but there are ", count, " images"),
                "give one class number for each image, from the same split");
  }
  Strings names;
  for (const double label : to_vector<double>(labels)) {
    const bool is_named = label >= 0 && label < static_cast<double>(class_names.size());
    if (!std::isfinite(label) || label != std::floor(label) || (!is_named && !class_names.empty())) {
      throw Error(where, sformat("its label {} is not the number of a class", label),
                  class_names.empty() ? "give whole numbers" : sformat("give 0 to {}", class_names.size() - 1));
    }
    names.push_back(is_named            ? class_names[static_cast<size_t>(label)]
                    : label == no_label ? ""
                                        : sformat("{:.0f}", label));
  }
  return names;
}

std::vector<fs::path> files_at(const fs::path& source) {
  if (!fs::is_directory(source)) return {source};
  std::vector<fs::path> files;
  for (const fs::directory_entry& item : fs::directory_iterator(source)) {
    if (std::error_code broken_link; item.is_regular_file(broken_link)) files.push_back(item.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<ImageArray> read_arrays(const fs::path& source) {
  for (const auto read : {read_idx_arrays, read_numpy_arrays, read_cifar_arrays}) {
    if (std::vector<ImageArray> arrays = read(source); !arrays.empty()) return arrays;
  }
  return {};
}

Listing list_arrays(const fs::path& source, std::vector<ImageArray> arrays) {
  Listing listing;
  for (int64_t which = 0; ImageArray& array : arrays) {
    const std::string where = sformat("{} ({})", source.string(), array.name);
    listing.holds_clouds = array.images.is_floating_point() && array.images.dim() == 3 && array.images.size(2) == 3;
    if (!listing.holds_clouds) array.images = as_rgb(array.images, where);
    if (!array.labels_from.empty()) listing.notes.push_back(sformat("Labels are from {}.", array.labels_from));
    const Strings labels = label_names(array.labels, array.images.size(0), array.class_names, where);
    for (int64_t i = 0; i < std::ssize(labels); ++i) {
      listing.entries.push_back({.name = array.name + row_number(i, std::ssize(labels)),
                                 .label = labels[i],
                                 .split = array.split,
                                 .position = i * std::ssize(arrays) + which});
    }
    ++which;
  }
  listing.read = [arrays = std::move(arrays)](const Entry& entry) {
    const auto [row, which] = std::div(entry.position, std::ssize(arrays));
    return StoredImage{.pixels = arrays[which].images[row].contiguous()};
  };
  return listing;
}

}  // namespace unseen
