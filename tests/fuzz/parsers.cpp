// A libFuzzer target for each of our parsers, chosen by UNSEEN_FUZZ. Any input must give a value or an Error.

#include <fstream>

#include "unseen/data/dataset.h"
#include "unseen/features/foreign_features.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/npy.h"
#include "unseen/formats/sheet.h"
#include "unseen/formats/torch_file.h"
#include "unseen/models/checkpoint.h"

namespace unseen {
namespace {

Mapping on_heap(std::string_view bytes) {
  const Mapping copy = {{new char[bytes.size()], std::default_delete<char[]>()}, bytes.size()};
  std::ranges::copy(bytes, copy.data.get());
  return copy;
}

fs::path saved(const std::string& name, std::string_view bytes) {
  const fs::path file = fs::path(environment("UNSEEN_FUZZ_FOLDER").value_or(".")) / name;
  create_folder(file.parent_path());
  std::ofstream(file) << bytes;
  return file;
}

/// Reads the first and the last byte here, since LibTorch is not built with the sanitisers.
void touch(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return;
  int64_t last = 0;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) last += (tensor.size(axis) - 1) * tensor.stride(axis);
  const auto* bytes = static_cast<const volatile char*>(tensor.data_ptr());
  [[maybe_unused]] const int sum = bytes[0] + bytes[(last + 1) * tensor.element_size() - 1];
}

void allowing_errors(const std::function<void()>& read) {
  try {
    read();
  } catch (const Error&) {
    return;
  }
}

void read_images(const fs::path& source) {
  allowing_errors([&] {
    const auto data = open_dataset(source, {.split = {"all"}}, 0);
    if (data->catalog().size() > 0) touch(data->load(data->catalog().size() - 1).tensors.at("image"));
  });
}

void read_features(const fs::path& file, const std::string& labels = "") {
  allowing_errors([&] {
    for (const auto& [name, tensor] : open_features(file, labels).tensors()) touch(tensor);
  });
}

void shape(std::string_view bytes) {
  for (const std::string format : {"off", "ply", "obj", "xyz"})
    read_images(saved(fs::path(format) / ("a." + format), bytes).parent_path());
}

void safetensors(std::string_view bytes) {
  for (const auto& [name, tensor] : read_safetensors(on_heap(bytes), "file").tensors) touch(tensor);
  read_features(saved("features.safetensors", bytes));
}

void torch_file(std::string_view bytes) {
  for (const auto& [name, tensor] : read_torch_file(saved("model.pt", bytes), "")) touch(tensor);
}

void numpy(std::string_view bytes) {
  const fs::path file = saved(bytes.starts_with("PK") ? "arrays.npz" : "array.npy", bytes);
  read_images(file);
  read_features(file);
  read_npy_text(on_heap(bytes), "file");
  touch(read_npy(on_heap(bytes), "file"));
}

/// Two files are one input, with this between them.
std::pair<std::string_view, std::string_view> halves(std::string_view bytes) {
  constexpr std::string_view mark = "<|>";
  const size_t at = std::min(bytes.find(mark), bytes.size());
  return {bytes.substr(0, at), bytes.substr(std::min(at + mark.size(), bytes.size()))};
}

void idx(std::string_view bytes) {
  const auto [images, labels] = halves(bytes);
  saved("idx/train-labels-idx1-ubyte", labels);
  read_images(saved("idx/train-images-idx3-ubyte", images));
}

void cifar(std::string_view bytes) {
  const auto [names, batch] = halves(bytes);
  const bool is_pickled = names.starts_with('\x80');
  saved(is_pickled ? "pickled/batches.meta" : "binary/batches.meta.txt", names);
  read_images(saved(is_pickled ? "pickled/test_batch" : "binary/test_batch.bin", batch));
}

void table(std::string_view bytes) {
  const fs::path file = saved("table.csv", bytes);
  const fs::path folder = file.parent_path();
  read_images(file);
  read_features(folder / "rows.npy", file);
  allowing_errors([&] { open_dataset(folder / "images", {.class_map = file}, 0); });
  const Sheet sheet(file, {[](const Strings& cells) { return cells.size() > 1; }}, "");
  for (const TextRow& row : sheet.rows()) {
    const size_t column = row.line % sheet.header().size();
    allowing_errors([&] { sheet.number(row, sheet.column({sheet.header()[column]})); });
    allowing_errors([&] { sheet.count(row, column); });
    allowing_errors([&] { sheet.flag(row, column); });
  }
}

void class_names(std::string_view bytes) {
  const Strings names = read_class_names(saved("names.txt", bytes), "--labels");
  find_matches({.classes = names}, head_classes(names));
}

/// The first byte chooses among the weights that are there, and the rest is their two configs.
void model_config(std::string_view bytes) {
  const auto [config, processor] = halves(bytes.substr(std::min<size_t>(bytes.size(), 1)));
  const std::string folder = "models/" + std::to_string(bytes.empty() ? 0 : bytes.front() & 31);
  saved(folder + "/preprocessor_config.json", processor);
  const auto model = Checkpoint(saved(folder + "/config.json", config).parent_path(), {}, {}).load();
  const Recipe& recipe = model->info().recipe;
  if (recipe.input.area() > 10'000) return;
  const at::Tensor image = recipe.frame(at::empty({30, 40, 3}, at::kByte).zero_());
  Runtime().for_each(1, [&](int64_t) {
    model->output(recipe.normalise(image.unsqueeze(0).contiguous()), model->info().layers.back().name);
  });
}

}  // namespace

/// The linker puts this in place of `map_file`, so that a read past the end of a file is one past the end of a block.
Mapping read_onto_heap(const fs::path& path) asm("__wrap__ZN6unseen8map_fileERKNSt10filesystem7__cxx114pathE");
Mapping read_onto_heap(const fs::path& path) { return on_heap(read_file(path, SIZE_MAX)); }

}  // namespace unseen

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unseen;
  static const std::map<std::string, void (*)(std::string_view)> parsers = {{"safetensors", safetensors},
                                                                            {"torch_file", torch_file},
                                                                            {"numpy", numpy},
                                                                            {"idx", idx},
                                                                            {"cifar", cifar},
                                                                            {"table", table},
                                                                            {"class_names", class_names},
                                                                            {"model_config", model_config},
                                                                            {"shape", shape}};
  static const auto parse = parsers.at(environment("UNSEEN_FUZZ").value_or(""));
  allowing_errors([&] { parse({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
