// CIFAR-10 and CIFAR-100 as their authors publish them: the "python" and the "binary" version.
#include <regex>

#include "unseen/data/arrays.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/pickle.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

constexpr int64_t side = 32;
constexpr int64_t image_bytes = 3 * side * side;

/// Where one version keeps its class names, and how it names its batches.
struct Version {
  const char* names_file;
  const char* batches;
  int64_t label_bytes;  ///< Before each image of a binary batch, the fine label last; 0 for pickles.
};

constexpr auto versions = std::to_array<Version>({{"batches.meta", "data_batch_[0-9]|test_batch", 0},
                                                  {"meta", "train|test", 0},
                                                  {"batches.meta.txt", R"((data_batch_[0-9]|test_batch)\.bin)", 1},
                                                  {"fine_label_names.txt", R"((train|test)\.bin)", 2}});

Error unlike_cifar(const fs::path& file) {
  return {file, "it is not laid out as CIFAR's own files are",
          "save your own data with numpy.savez(file, images=..., labels=...)"};
}

const Pickled& entry(const Pickled& dict, const std::string& key, const fs::path& file) {
  const Pickled* value = dict.find(key) != nullptr ? dict.find(key) : dict.find("fine_" + key);
  if (value == nullptr) throw unlike_cifar(file);
  return *value;
}

Strings read_names(const fs::path& file) {
  if (file.extension() == ".txt") return parse_class_names(read_text(file), file);
  Strings names;
  Unpickler stream(map_file(file), file);
  for (const Pickled* name : entry(stream.load(), "label_names", file).items)
    names.emplace_back(name->text.substr(0, 200));
  return names;
}

void read_batch(const fs::path& file, int64_t label_bytes, ImageArray& array) {
  const Mapping bytes = map_file(file);
  if (label_bytes > 0) {
    const auto [count, rest] = std::div(static_cast<int64_t>(bytes.size), label_bytes + image_bytes);
    if (count == 0 || rest != 0) throw damaged_file(file);
    const at::Tensor records = mapped_tensor(bytes, 0, {count, label_bytes + image_bytes}, at::kByte);
    array.labels = records.select(1, label_bytes - 1);
    array.images = records.slice(1, label_bytes).unflatten(1, {3, side, side});
    return;
  }
  Unpickler stream(bytes, file);
  const Pickled& batch = stream.load();
  Indices labels;
  for (const Pickled* label : entry(batch, "labels", file).items) {
    if (label->kind != Pickled::Kind::integer) throw unlike_cifar(file);
    labels.push_back(label->integer);
  }
  // A pickled NumPy array's state is (version, shape, type, whether it is in Fortran's order, bytes).
  const Pickled* state = entry(batch, "data", file).state;
  if (labels.empty() || state == nullptr || state->items.size() != 5 || state->items[3]->integer != 0 ||
      state->items[1]->items.size() != 2 || state->items[1]->items[1]->integer != image_bytes ||
      state->items.back()->kind != Pickled::Kind::text ||
      std::ssize(state->items.back()->text) != std::ssize(labels) * image_bytes) {
    throw unlike_cifar(file);
  }
  array.labels = to_tensor(labels);
  array.images = mapped_tensor(bytes, state->items.back()->text.data() - bytes.data.get(),
                               {std::ssize(labels), 3, side, side}, at::kByte);
}

}  // namespace

std::vector<ImageArray> read_cifar_arrays(const fs::path& source) {
  const fs::path folder = fs::is_directory(source) ? source : source.parent_path();
  std::vector<ImageArray> arrays;
  for (const Version& version : versions) {
    if (!arrays.empty() || !fs::is_regular_file(folder / version.names_file)) continue;
    for (const fs::path& file : files_at(source)) {
      const std::string name = file.filename();
      if (!std::regex_match(name, std::regex(version.batches))) continue;
      arrays.push_back({.name = name,
                        .split = name.starts_with("test") ? "test" : "train",
                        .class_names = read_names(folder / version.names_file)});
      read_batch(file, version.label_bytes, arrays.back());
    }
  }
  return arrays;
}

}  // namespace unseen
