#include "unseen/data/clouds/modelnet.h"

#include <mutex>

#include "unseen/core/format.h"
#include "unseen/data/arrays.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/hdf5.h"

namespace unseen::modelnet {
namespace {

constexpr const char* seed_key = "generated_with_seed";

/// A file's clouds, which are not read before one is needed.
struct Array {
  fs::path file;
  std::string key;
  std::mutex mutex;
  at::Tensor clouds;

  at::Tensor operator[](int64_t row) {
    const std::scoped_lock lock(mutex);
    if (!clouds.defined()) clouds = read_hdf5(file, key);
    return clouds[row].slice(1, 0, 3);
  }
};

bool is_corrupted(const fs::path& file) { return condition_of(file).corruption != nullptr; }

/// Only the names of its files show that the first points of a cloud are spread all over it.
bool is_modelnets(const fs::path& file) {
  return folded(file.filename().string()).starts_with("ply data ") || file.filename() == clean_file ||
         is_corrupted(file);
}

/// Beside other data, a file of another name may well be a model.
std::vector<fs::path> files_of(const fs::path& source) {
  std::vector<fs::path> files;
  if (!fs::is_directory(source)) return has_hdf5_extension(source) ? std::vector{source} : files;
  bool has_other_data = false;
  for (const fs::directory_entry& item : fs::directory_iterator(source)) {
    const std::string name = item.path().filename();
    std::error_code broken_link;
    if (name.starts_with('.') || name == "__MACOSX") continue;
    if (item.is_directory(broken_link) || has_sample_extension(name)) {
      has_other_data = true;
    } else if (has_hdf5_extension(name)) {
      files.push_back(item.path());
    }
  }
  if (has_other_data) std::erase_if(files, std::not_fn(is_modelnets));
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::string file_of(const Condition& condition) {
  return sformat("{}_{}.h5", condition.corruption->name, condition.severity - 1);
}

Condition condition_of(const fs::path& file) {
  for (const Condition& condition : CorruptionOptions().conditions(/*of_clouds=*/true)) {
    if (folded(file_of(condition)) == folded(file.filename().string())) return condition;
  }
  return {};
}

std::optional<Listing> list(const fs::path& source) {
  std::vector<fs::path> files = files_of(source);
  if (files.empty()) return std::nullopt;
  const fs::path folder = fs::absolute(files.front()).parent_path();
  Listing listing = {.holds_clouds = true};
  if (fs::is_directory(source) && std::ranges::any_of(files, is_corrupted)) {
    if (!fs::exists(folder / clean_file))
      throw Error(source, sformat("it holds corrupted clouds, but no {}", clean_file), "give one of its files");
    files = {folder / clean_file};
    listing.notes.push_back(sformat("Used {}; `unseen shift` also runs the corrupted files.", clean_file));
  }
  listing.keeps_order = std::ranges::all_of(files, is_modelnets);
  listing.is_ready = files.front().filename() == clean_file && std::ranges::any_of(files_of(folder), is_corrupted);
  if (is_corrupted(files.front())) {
    listing.is_ready = listing.is_framed = true;
    listing.notes.emplace_back(
        "The clouds are corrupted ones, so all their points are used, whatever the model's number.");
  }
  if (fs::exists(folder / names_file)) listing.class_order = read_class_names(folder / names_file, names_file);

  const auto arrays = std::make_shared<std::vector<Array>>(files.size());
  for (int64_t which = 0; const fs::path& file : files) {
    const std::map<std::string, Indices> shapes = hdf5_shapes(file);
    const auto key_among = [&](const Strings& words) {
      const auto match =
          std::ranges::find_if(shapes, [&](const auto& item) { return contains(words, folded(item.first)); });
      return match == shapes.end() ? "" : match->first;
    };
    const std::string key = key_among({"data", "points"});
    if (key.empty() || shapes.at(key).size() != 3 || !contains(Indices{3, 6, 9}, shapes.at(key)[2])) {
      throw Error(file,
                  key.empty() ? "it has no array named 'data'; it has " + listed(keys_of(shapes))
                              : c10::str("its '", key, "' has shape ", at::IntArrayRef(shapes.at(key))),
                  "save 'data' as [clouds, points, 3], and 'label' as [clouds]");
    }
    const int64_t count = shapes.at(key)[0];
    const std::string labels = key_among(label_words);
    const std::string split = fs::is_directory(source) ? loose_split_kind(file.stem().string()) : "";
    for (int64_t row = 0;
         const std::string& label :
         label_names(labels.empty() ? at::Tensor() : read_hdf5(file, labels), count, listing.class_order, file)) {
      listing.entries.push_back({.name = file.filename().string() + row_number(row, count),
                                 .label = label,
                                 .split = split,
                                 .position = row * std::ssize(files) + which});
      ++row;
    }
    if (shapes.contains(seed_key) && files.size() == 1) {
      listing.is_ready = true;
      listing.notes.emplace_back("The files were generated by `unseen corrupt`, and are not the benchmark's own.");
    }
    (*arrays)[which].file = file;
    (*arrays)[which++].key = key;
  }
  listing.read = [arrays](const Entry& entry) {
    const auto [row, which] = std::div(entry.position, std::ssize(*arrays));
    return StoredImage{.pixels = (*arrays)[which][row]};
  };
  return listing;
}

std::string file_bytes(const at::Tensor& clouds, const Indices& labels, uint64_t seed) {
  return hdf5_bytes({{"data", clouds},
                     {"label", to_tensor(labels).unsqueeze(1)},
                     {seed_key, to_tensor(Indices{static_cast<int64_t>(seed)})}});
}

}  // namespace unseen::modelnet
