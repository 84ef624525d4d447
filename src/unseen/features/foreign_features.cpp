#include "unseen/features/foreign_features.h"

#include <set>

#include "unseen/core/format.h"
#include "unseen/data/arrays.h"
#include "unseen/formats/archive.h"
#include "unseen/formats/npy.h"
#include "unseen/models/model.h"

namespace unseen {
namespace {

const Strings path_words = {"paths", "path", "files", "filenames"};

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

/// Takes out the arrays that hold a vector for each row.
std::vector<LayerFeatures> take_layers(FeatureArrays& arrays, const std::string& source) {
  const auto is_matrix = [](const FeatureArray& array) {
    return array.numbers.defined() && array.numbers.dim() > 1 && array.numbers.numel() != array.numbers.size(0);
  };
  const auto is_real = [&](const FeatureArray& array) { return is_matrix(array) && array.numbers.is_floating_point(); };
  // Beside real numbers, whole ones are ids or labels.
  const auto is_layer = [&, has_real = std::ranges::any_of(arrays, is_real)](const FeatureArray& array) {
    return has_real ? is_real(array) : is_matrix(array);
  };
  std::vector<LayerFeatures> layers;
  for (const FeatureArray& array : arrays | std::views::filter(is_layer)) {
    const at::Tensor& values = array.numbers;
    if (values.numel() == 0 || (values.dim() > 2 && values.squeeze().dim() > 2)) {
      throw Error(source, c10::str("'", array.name, "' has shape ", values.sizes()),
                  "give one [images, width] array for each layer, pooled over tokens or positions");
    }
    if (!layers.empty() && loose_split_kind(array.name) != loose_split_kind(layers.front().name)) {
      throw Error(source, sformat("'{}' and '{}' seem to be of different splits", layers.front().name, array.name),
                  "save one split to each file");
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
  for (const std::string& member : order) {
    const std::string name = member.substr(0, member.size() - 4);
    try {
      arrays.push_back(read_feature_array(name, members.at(member), sformat("{} ({})", path.string(), name)));
    } catch (const Error&) {
      if (contains(label_words, folded(name)) || folded(name).starts_with("group")) throw;
      arrays.push_back({"'" + name + "', which holds no plain array"});
    }
  }
  return arrays;
}

/// The name of each row: its path if that tells it from the others, or else its position.
Strings row_names(Strings paths, Strings& notes) {
  const int64_t rows = std::ssize(paths);
  if (std::set(paths.begin(), paths.end()).size() == paths.size()) return paths;
  if (!paths.front().empty()) notes.emplace_back("Its paths repeat, so rows are named by their position.");
  for (int64_t row = 0; row < rows; ++row) paths[row] = sformat("{} of {}", row_number(row, rows), rows);
  return paths;
}

}  // namespace

Features foreign_features(FeatureArrays arrays, const std::string& source, const std::string& labels_option) {
  std::optional<FeatureArray> labels = take(arrays, label_words, source);
  std::optional<FeatureArray> classes = take(arrays, {"classes", "class names"}, source);
  const std::optional<FeatureArray> groups = take(arrays, {"groups", "group"}, source);
  const std::optional<FeatureArray> paths = take(arrays, path_words, source);
  const std::optional<FeatureArray> logits = arrays.size() > 1 ? take(arrays, {logits_name}, source) : std::nullopt;
  if (!labels) labels = std::exchange(classes, std::nullopt);
  Features features;
  features.layers = take_layers(arrays, source);
  const int64_t rows = features.layers.front().values.size(0);

  Listing listing;
  Strings unused;
  for (const FeatureArray& array : arrays) {
    unused.push_back(array.name);
    const int64_t length =
        array.numbers.defined() && array.numbers.dim() > 0 ? array.numbers.size(0) : std::ssize(array.texts);
    if (!labels && labels_option.empty() && length == rows)
      throw Error(source, sformat("'{}' is not named as labels are", array.name),
                  "name them `labels`, or give --labels");
  }
  if (!unused.empty()) listing.notes.push_back(sformat("Not used: {}.", listed(unused)));
  const Strings path_of = texts_of(paths, rows, source);
  const Strings names = row_names(path_of, listing.notes);
  const Strings class_of =
      texts_of(labels_option.empty() ? labels : std::nullopt, rows, source, classes ? classes->texts : Strings());
  const Strings group_of = texts_of(groups, rows, source);
  for (int64_t row = 0; row < rows; ++row)
    listing.entries.push_back({names[row], class_of[row], "", group_of[row], row});
  if (!labels_option.empty()) apply_labels(labels_option, names == path_of, listing);
  const auto in_group = [](const Entry& entry) { return !entry.group.empty() || entry.label.empty(); };
  if (std::ranges::any_of(listing.entries, [](const Entry& entry) { return !entry.group.empty(); }) &&
      !std::ranges::all_of(listing.entries, in_group))
    throw Error(source, "some of its rows are in no group", "give each row one");

  features.catalog = number(listing);
  features.catalog.source = source;
  features.origin = {{"model", ""}, {"data", source}};
  Indices order(listing.entries.size());
  std::ranges::transform(listing.entries, order.begin(), &Entry::position);
  const auto in_order = [&](const at::Tensor& values) {
    return order == first_indices(rows) ? values : values.index_select(0, to_tensor(order));
  };
  for (LayerFeatures& layer : features.layers) {
    layer.values = in_order(layer.values);
    require_finite(layer.values, layer.name, features.catalog.names);
  }
  if (logits && logits->numbers.defined() && logits->numbers.dim() == 2 && logits->numbers.size(0) == rows)
    features.logits = in_order(logits->numbers.cpu().to(at::kFloat));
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
  if (contains(Strings{".csv", ".tsv", ".txt", ".pt", ".pth", ".pkl", ".h5", ".mat"}, extension))
    throw Error(path, sformat("features are not read from {} files", extension),
                "save them as npy, npz or safetensors");
  const Safetensors file = read_safetensors(path);
  if (holds_our_features(file)) {
    if (!labels.empty()) throw Error("--labels", "a file from `unseen features` has its own", "leave the option out");
    return load_features(file, path);
  }
  FeatureArrays arrays;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.ends_with(".weight")) throw Error(path, "it holds a model's weights, not features", "give it as MODEL");
    arrays.push_back({name, tensor});
  }
  std::ranges::sort(arrays, natural_less, &FeatureArray::name);
  std::ranges::stable_partition(arrays, [](const FeatureArray& array) { return array.name != embedding_name; });
  Features features = foreign_features(arrays, path, labels);
  if (features.layers.size() > 1)
    features.catalog.notes.emplace_back("The file keeps no order, so its layers are in the order of their names.");
  return features;
}

}  // namespace unseen
