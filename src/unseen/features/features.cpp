#include "unseen/features/features.h"

#include "unseen/core/format.h"
#include "unseen/formats/safetensors.h"
#include "unseen/models/model.h"

namespace unseen {
namespace {

constexpr const char* format_name = "unseen.features";
constexpr int format_version = 1;
constexpr const char* write_again = "write it again with `unseen features`";

Features read_features(const fs::path& path, const Safetensors& file) {
  const auto entry = [&](const char* key) { return Json::parse(file.metadata.at(key)); };
  if (const double version = entry("format_version"); version > format_version) {
    throw Error(path,
                sformat("it is in version {} of the format; this release reads up to {}", version, format_version),
                "upgrade unseen");
  }
  const Json data = entry("data");
  if (!data.at("serial_classes").is_number_integer()) throw damaged_file(path);
  Features features = {.catalog = {.source = path,
                                   .split = data.at("split"),
                                   .names = entry("paths"),
                                   .labels = to_vector<int64_t>(file.tensors.at("labels")),
                                   .classes = entry("classes"),
                                   .serial_classes = data.at("serial_classes"),
                                   .notes = data.at("notes")},
                       .origin = entry("origin")};
  Catalog& catalog = features.catalog;
  for (const Json& item : data.at("skipped")) catalog.skipped.push_back({item.at("path"), item.at("reason")});
  if (file.tensors.contains("groups")) catalog.groups = to_vector<int64_t>(file.tensors.at("groups"));
  const auto is_class = [&](int64_t label) {
    return catalog.classes.empty() ? label == no_label : label >= 0 && label < std::ssize(catalog.classes);
  };
  if (std::ssize(catalog.labels) != catalog.size() || !std::ranges::all_of(catalog.labels, is_class) ||
      (!catalog.groups.empty() && std::ssize(catalog.groups) != catalog.size())) {
    throw Error(path, "its labels do not fit its paths and classes", write_again);
  }

  const auto matrix = [&](const std::string& name) {
    const at::Tensor& values = file.tensors.at(name);
    if (values.dim() != 2 || values.size(0) != catalog.size() || values.numel() == 0) {
      throw Error(path, c10::str("'", name, "' has shape ", values.sizes(), " but there are ", catalog.size(), " rows"),
                  write_again);
    }
    return values.to(at::kFloat);
  };
  for (const Json& layer : entry("layers")) {
    const std::string name = layer.at("name");
    features.layers.push_back({name, layer.at("description"), layer.at("compute").get<double>(), matrix(name)});
    require_finite(features.layers.back().values, name, catalog.names);
  }
  if (features.layers.empty() || !features.origin.is_object()) throw Error(path, "it lists no layers", write_again);
  if (file.tensors.contains(logits_name)) features.logits = matrix(logits_name);
  return features;
}

}  // namespace

std::vector<at::Tensor> Features::values() const {
  std::vector<at::Tensor> all(layers.size());
  std::ranges::transform(layers, all.begin(), &LayerFeatures::values);
  return all;
}

NamedTensors Features::tensors() const {
  NamedTensors all = {{"labels", to_tensor(catalog.labels)}};
  if (!catalog.groups.empty()) all["groups"] = to_tensor(catalog.groups);
  if (logits.defined()) all[logits_name] = logits;
  for (const LayerFeatures& layer : layers) all[layer.name] = layer.values;
  return all;
}

void Features::drop_redundant_embedding() {
  const auto are_alike = [](const at::Tensor& a, const at::Tensor& b) {
    const int64_t rows = 64;
    return a.sizes() == b.sizes() && a.slice(0, 0, rows).allclose(b.slice(0, 0, rows), /*rtol=*/1e-4, /*atol=*/1e-6);
  };
  const std::string pool = origin.value("pool", "");
  if (layers.size() > 1 && layers.back().name == embedding_name &&
      (pool == "mean" || pool == "first" || are_alike(layers.back().values, layers.end()[-2].values))) {
    layers.pop_back();
  }
}

void require_finite(const at::Tensor& values, const std::string& layer, const Strings& names) {
  if (all_finite(values)) return;
  int64_t row = 0;
  while (all_finite(values[row])) ++row;
  throw NonFiniteFeatures(names[row], sformat("its features at {} hold NaN or infinity", layer),
                          "check the model's weights and preprocessing; no score can be trusted with such values");
}

void save_features(const Features& features, const fs::path& path) {
  const Catalog& catalog = features.catalog;
  Safetensors file = {features.tensors()};
  Json layers = Json::array();
  for (const LayerFeatures& layer : features.layers) {
    layers.push_back({{"name", layer.name}, {"description", layer.description}, {"compute", layer.compute}});
  }
  const Json data = {{"split", catalog.split},
                     {"serial_classes", catalog.serial_classes},
                     {"skipped", catalog.skipped},
                     {"notes", catalog.notes}};
  file.metadata = {{"format", format_name},
                   {"format_version", std::to_string(format_version)},
                   {"paths", dump_json(catalog.names)},
                   {"classes", dump_json(catalog.classes)},
                   {"layers", dump_json(layers)},
                   {"data", dump_json(data)},
                   {"origin", dump_json(features.origin)}};
  require_features_target(path);
  write_safetensors(path, file);
}

void require_features_target(const fs::path& path) {
  if (path.extension() != ".safetensors") {
    throw Error(path, "features are written as one safetensors file", "give a name that ends in .safetensors");
  }
  require_writable(path);
  if (!fs::exists(fs::symlink_status(path))) return;
  const auto foreign = [&] {
    return Error(path, "it exists, and was not written by `unseen features`", "choose another name, or remove it");
  };
  Safetensors file;
  try {
    file = read_safetensors(path);
  } catch (const Error&) {
    throw foreign();
  }
  if (!holds_our_features(file)) throw foreign();
}

bool holds_our_features(const Safetensors& file) {
  return file.metadata.contains("format") && file.metadata.at("format") == format_name;
}

Features load_features(const Safetensors& file, const fs::path& path) {
  try {
    return read_features(path, file);
  } catch (const Json::exception&) {
    throw Error(path, "its description of the features is damaged", write_again);
  } catch (const std::out_of_range&) {
    throw Error(path, "a tensor or a part of its description is missing", write_again);
  }
}

}  // namespace unseen
