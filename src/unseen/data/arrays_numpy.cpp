#include "unseen/core/format.h"
#include "unseen/data/arrays.h"
#include "unseen/formats/archive.h"
#include "unseen/formats/npy.h"

namespace unseen {
namespace {

/// The name with each of `words` as "*": "x_train" and "y_train" both give "* train". Empty if it has none of them.
std::string pattern_of(const std::string& name, const Strings& words) {
  Strings parts = split(folded(fs::path(name).stem().string()), ' ');
  std::ranges::replace_if(parts, [&](const std::string& part) { return contains(words, part); }, "*");
  return contains(parts, "*") ? joined(parts, " ") : "";
}

const Strings image_words = {"x", "images", "image", "imgs", "data"};

std::string image_pattern(const std::string& name) { return pattern_of(name, image_words); }
std::string label_pattern(const std::string& name) { return pattern_of(name, label_words); }

/// The one of `names` that holds the labels of `images`, or nothing. For "fog", that is "fog_labels" or else,
/// as in CIFAR-10-C, "labels".
std::string labels_among(const Strings& names, const std::string& images, const Strings& words,
                         const fs::path& source) {
  const std::string stem = folded(fs::path(images).stem().string());
  const std::string pattern = pattern_of(images, words);
  Strings patterns = pattern.empty() ? Strings{stem + " *", "* " + stem} : Strings{pattern};
  if (pattern.empty() || loose_split_kind(stem).empty()) patterns.emplace_back("*");
  for (const std::string& wanted : patterns) {
    Strings matches = names;
    std::erase_if(matches, [&](const std::string& name) { return name == images || label_pattern(name) != wanted; });
    if (matches.size() > 1)
      throw Error(source, sformat("its labels could be {}", joined(matches, " or ")), "rename all but one");
    if (!matches.empty()) return matches.front();
  }
  return "";
}

ImageArray read_npy_file(const fs::path& file) {
  const std::optional<fs::path> labels = labels_beside(file, image_words);
  return {.name = file.filename(),
          .images = read_npy(map_file(file), file),
          .labels = labels ? read_npy(map_file(*labels), *labels) : at::Tensor(),
          .labels_from = labels.value_or("").filename()};
}

std::vector<ImageArray> read_npz_file(const fs::path& file) {
  const auto members = read_archive(file, [](const std::string& name) { return name.ends_with(".npy"); });
  const auto read = [&](const std::string& name) {
    return read_npy(members.at(name), sformat("{} ({})", file.string(), name));
  };
  std::vector<ImageArray> arrays;
  for (const auto& [name, bytes] : members) {
    const std::string rest = replaced(image_pattern(name), "*", "");
    const std::string split = split_kind(rest);
    if (image_pattern(name).empty() || (split.empty() && !rest.empty())) continue;  // Such as "image_ids".
    const std::string labels = labels_among(keys_of(members), name, image_words, file);
    const std::string stem = fs::path(name).stem();

    if (std::ranges::count(arrays, split, &ImageArray::split) > 0)
      throw Error(file, "it holds two arrays of images for one split", "keep one");
    arrays.push_back({stem, split, read(name), labels.empty() ? at::Tensor() : read(labels)});
  }
  if (arrays.empty()) {
    throw Error(file, "none of its arrays is named as images are; it has " + listed(keys_of(members)),
                "save it as numpy.savez(file, images=..., labels=...)");
  }
  return arrays;
}

}  // namespace

std::optional<fs::path> labels_beside(const fs::path& file, const Strings& words) {
  const fs::path folder = fs::absolute(file).parent_path();
  Strings siblings;
  for (const fs::path& sibling : files_at(folder)) {
    if (sibling.extension() == file.extension()) siblings.push_back(sibling.filename());
  }
  const std::string labels = labels_among(siblings, file.filename(), words, file);
  return labels.empty() ? std::nullopt : std::optional(folder / labels);
}

std::vector<ImageArray> read_numpy_arrays(const fs::path& source) {
  const std::string extension = fs::is_directory(source) ? "" : folded(source.extension().string());
  if (extension == ".npy") return {read_npy_file(source)};
  return extension == ".npz" ? read_npz_file(source) : std::vector<ImageArray>();
}

}  // namespace unseen
