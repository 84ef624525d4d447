#include "unseen/features/foreign_features.h"

#include <set>

#include "unseen/core/format.h"
#include "unseen/data/arrays.h"
#include "unseen/formats/archive.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/npy.h"
#include "unseen/formats/table.h"
#include "unseen/models/model.h"

namespace unseen {
namespace {

const Strings label_words = {"labels", "label", "y", "targets", "target"};
const Strings path_words = {"paths", "path", "files", "filenames", "names"};

FeatureArray read_array(const std::string& name, const Mapping& bytes, const std::string& where) {
  if (std::optional<Strings> texts = read_npy_text(bytes, where)) return {name, {}, std::move(*texts)};
  return {name, read_npy(bytes, where)};
}

FeatureArray read_labels(const std::string& value) {
  if (folded(value).ends_with(".npy")) return read_array("labels", map_file(value), value);
  if (std::error_code too_long; fs::is_regular_file(value, too_long)) {
    const auto is_title = [](const std::string& cell) {
      return contains(label_words, folded(cell)) || folded(cell) == "class";
    };
    const std::vector<TextRow> rows =
        read_table(value, {[&](const Strings& cells) { return std::ranges::any_of(cells, is_title); }}).rows;
    if (!rows.empty()) {
      const size_t column = std::ranges::find_if(rows.front().cells, is_title) - rows.front().cells.begin();
      FeatureArray labels = {"labels"};
      for (const TextRow& row : std::span(rows).subspan(1)) labels.texts.push_back(row.cell(column));
      return labels;
    }
  }
  return {"labels", {}, read_class_names(value, "--labels")};
}

/// Takes out the array that has one of those names.
std::optional<FeatureArray> take(FeatureArrays& arrays, const Strings& names, const std::string& source) {
  const auto matches = std::ranges::stable_partition(
      arrays, [&](const FeatureArray& array) { return !contains(names, folded(array.name)); });
  if (matches.size() > 1)
    throw Error(source, sformat("its {} could be '{}' or '{}'", names.front(), matches[0].name, matches[1].name),
                "keep one");
  if (matches.empty()) return std::nullopt;
  FeatureArray found = std::move(arrays.back());
  arrays.pop_back();
  return found;
}

/// One text for each row; empty ones if there is no such array.
Strings texts_of(const std::optional<FeatureArray>& array, int64_t rows, const std::string& source,
                 const Strings& class_names = {}) {
  if (!array) return Strings(rows);
  const std::string where = sformat("{} ({})", source, array->name);
  if (array->numbers.defined()) return label_names(array->numbers, rows, class_names, where);
  if (std::ssize(array->texts) != rows) {
    throw Error(where,
                sformat("it has {} entries, but the features have {}", with_commas(std::ssize(array->texts)),
                        counted(rows, "row")),
                "give one for each row, in order");
  }
  return array->texts;
}

/// Takes out the arrays of two or more axes.
std::vector<LayerFeatures> take_layers(FeatureArrays& arrays, const std::string& source) {
  const auto is_layer = [](const FeatureArray& array) { return array.numbers.defined() && array.numbers.dim() > 1; };
  std::vector<LayerFeatures> layers;
  for (const FeatureArray& array : arrays | std::views::filter(is_layer)) {
    const at::Tensor& values = array.numbers;
    if (values.numel() == 0 || (values.dim() > 2 && values.squeeze().dim() > 2)) {
      throw Error(source, c10::str("'", array.name, "' has shape ", values.sizes()),
                  "give one [images, width] array for each layer, pooled over tokens or positions");
    }
    if (!layers.empty() && values.size(0) != layers.front().values.size(0)) {
      throw Error(source,
                  sformat("'{}' has {} rows, and '{}' has {}", layers.front().name, layers.front().values.size(0),
                          array.name, values.size(0)),
                  "give the layers of one set of images");
    }
    layers.push_back({.name = array.name, .values = values.flatten(1).to(at::kCPU, at::kFloat).contiguous()});
  }
  if (layers.empty()) throw Error(source, "it holds no features", "give one [images, width] array for each layer");
  std::erase_if(arrays, is_layer);
  return layers;
}

FeatureArrays read_npz(const fs::path& path) {
  Strings order;
  const auto members = read_archive(path, [&](const std::string& name) {
    if (name.ends_with(".npy")) order.push_back(name);
    return name.ends_with(".npy");
  });
  FeatureArrays arrays;
  for (const std::string& name : order)
    arrays.push_back(
        read_array(name.substr(0, name.size() - 4), members.at(name), sformat("{} ({})", path.string(), name)));
  return arrays;
}

}  // namespace

Features foreign_features(FeatureArrays arrays, const std::string& source, const std::string& labels_option) {
  std::optional<FeatureArray> labels = take(arrays, label_words, source);
  std::optional<FeatureArray> classes = take(arrays, {"classes", "class names"}, source);
  const std::optional<FeatureArray> groups = take(arrays, {"groups", "group"}, source);
  const std::optional<FeatureArray> paths = take(arrays, path_words, source);
  if (arrays.size() > 1) take(arrays, {logits_name}, source);
  if (!labels_option.empty()) {
    labels = read_labels(labels_option);
    classes.reset();
  }
  Features features;
  features.layers = take_layers(arrays, source);
  const int64_t rows = features.layers.front().values.size(0);

  Listing listing;
  Strings unused(arrays.size());
  std::ranges::transform(arrays, unused.begin(), &FeatureArray::name);
  if (!labels && !unused.empty())
    throw Error(source, "none of its arrays is named as labels are; it has " + listed(unused),
                "name them `labels`, or give --labels");
  if (!unused.empty()) listing.notes.push_back(sformat("Not used: {}.", listed(unused)));
  Strings names = texts_of(paths, rows, source);
  if (std::set(names.begin(), names.end()).size() < names.size()) {
    for (int64_t row = 0; row < rows; ++row) names[row] = sformat("{} of {}", row_number(row, rows), rows);
  }
  const Strings class_of = texts_of(labels, rows, source, classes ? classes->texts : Strings());
  const Strings group_of = texts_of(groups, rows, source);
  if (groups && contains(group_of, "")) throw Error(source, "some of its rows are in no group", "give each row one");
  for (int64_t row = 0; row < rows; ++row)
    listing.entries.push_back({names[row], class_of[row], "", group_of[row], row});

  features.catalog = number(listing);
  features.catalog.source = source;
  features.origin = {{"model", ""}, {"data", source}};
  Indices order(listing.entries.size());
  std::ranges::transform(listing.entries, order.begin(), &Entry::position);
  for (LayerFeatures& layer : features.layers) {
    if (order != first_indices(rows)) layer.values = layer.values.index_select(0, to_tensor(order));
    require_finite(layer.values, layer.name, features.catalog.names);
  }
  return features;
}

Features open_features(const fs::path& path, const std::string& labels) {
  const std::string extension = folded(path.extension().string());
  if (extension == ".npz") return foreign_features(read_npz(path), path, labels);
  if (extension == ".npy") {
    const std::optional<fs::path> beside =
        labels.empty() ? labels_beside(path, {"x", "features", "feats", "embeddings", "activations"}) : std::nullopt;
    Features features =
        foreign_features({{path.stem(), read_npy(map_file(path), path)}}, path, beside.value_or(labels));
    if (beside) features.catalog.notes.push_back(sformat("Labels are from {}.", beside->filename().string()));
    return features;
  }
  const Safetensors file = read_safetensors(path);
  if (holds_our_features(file)) {
    if (!labels.empty()) throw Error("--labels", "a file from `unseen features` has its own", "leave the option out");
    return load_features(file, path);
  }
  FeatureArrays arrays;
  for (const auto& [name, tensor] : file.tensors) arrays.push_back({name, tensor});
  std::ranges::sort(arrays, natural_less, &FeatureArray::name);
  std::ranges::stable_partition(arrays, [](const FeatureArray& array) { return array.name != embedding_name; });
  Features features = foreign_features(arrays, path, labels);
  if (features.layers.size() > 1)
    features.catalog.notes.emplace_back("The file keeps no order, so its layers are in the order of their names.");
  return features;
}

}  // namespace unseen
