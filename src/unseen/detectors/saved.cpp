#include "unseen/detectors/saved.h"

#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/features/extractor.h"

namespace unseen::ood {
namespace {

constexpr const char* format_name = "unseen.detector";
constexpr int format_version = 1;
constexpr const char* fit_again = "copy the whole folder again, or fit the detector anew";

Json recipe_json(const Recipe& recipe) {
  return {{"squash", {recipe.squash.height, recipe.squash.width}},
          {"shorter_side", recipe.shorter_side},
          {"filter", name_of(recipe.filter)},
          {"input", {recipe.input.height, recipe.input.width}},
          {"crops", recipe.crops},
          {"rounds_crop", recipe.rounds_crop},
          {"rescale", recipe.rescale},
          {"mean", recipe.mean},
          {"std", recipe.deviation},
          {"fewest_points", recipe.fewest_points},
          {"neighbours", recipe.neighbours}};
}

Recipe read_recipe(const Json& json) {
  const auto size = [&](const char* key) { return Size{json.at(key).at(0), json.at(key).at(1)}; };
  const Json& filter = json.at("filter");
  return {size("squash"),
          json.at("shorter_side"),
          filter == "nearest"   ? Filter::nearest
          : filter == "bicubic" ? Filter::bicubic
                                : Filter::bilinear,
          size("input"),
          json.at("crops"),
          json.at("rounds_crop"),
          json.at("rescale"),
          json.at("mean"),
          json.at("std"),
          json.value("fewest_points", 0),
          json.value("neighbours", 0)};
}

NamedTensors under(const NamedTensors& tensors, const std::string& prefix) {
  NamedTensors part;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
  }
  return part;
}

/// Of all that decides a score, which is what the threshold was calibrated for. The rest may be edited.
std::string seal_of(const Json& json, std::string_view tensors) {
  std::string text = sha256(tensors);
  for (const char* key :
       {"name", "layer", "setting", "pool", "embedding", "layers", "widths", "no_exif", "preprocessing", "channels"})
    text += ParsedJson(json.at(key)).dump();
  return sha256(text);
}

/// Beside the entrant's own and the embedding.
Strings layers_read(const Entrant& entrant, const Lens& lens) {
  const Needs& needs = entrant.detector->needs;
  return needs.layers || needs.patches || needs.style || needs.gram ? lens.layers : Strings();
}

SavedDetector read_detector(const Json& json, const fs::path& file) {
  if (const int version = json.at("format_version"); version > format_version) {
    throw Error(file,
                sformat("it is in version {} of the format; this release reads up to {}", version, format_version),
                "upgrade unseen");
  }
  const fs::path beside = file.parent_path() / fs::path(detector_files[1]).filename();
  const Mapping bytes = map_file(beside);
  if (seal_of(json, bytes.view()) != json.at("seal").get<std::string>())
    throw Error(file.parent_path(), "its files have been changed or damaged, or are of two detectors", fit_again);
  const NamedTensors tensors = read_safetensors(bytes, beside).tensors;

  SavedDetector saved;
  saved.entrant.detector = find_detector(json.at("name"));
  if (saved.entrant.detector == nullptr) throw Error(file, "this release does not know its method", "upgrade unseen");
  saved.entrant.layer = json.at("layer");
  saved.entrant.settings = {json.at("setting").get<Setting>()};
  saved.entrant.state = under(tensors, "state/");
  saved.lens = {nullptr, json.at("pool"), json.at("embedding"), Head(under(tensors, "head/")), json.at("layers")};
  saved.classes = json.at("classes");
  saved.calibration = Calibration(to_vector<double>(tensors.at("calibration")));
  saved.false_alarm_rate = json.at("false_alarm_rate");
  saved.origin = json.at("origin");
  saved.widths = json.at("widths");
  saved.normal = json.at("normal");
  saved.no_exif = json.at("no_exif");
  saved.up = json.value("up", saved.up);
  std::ranges::copy(to_vector<int64_t>(tensors.at("fitted")), std::back_inserter(saved.fitted));
  if (std::ssize(saved.classes) != saved.lens.head.size() || !saved.origin.is_object()) throw damaged_file(file);
  ModelTie& model = saved.model;
  model.name = json.at("model");
  model.arch = json.at("arch");
  model.state_key = json.at("state_key");
  model.labels = json.value("labels", Strings());
  if (!json.at("preprocessing").is_null()) model.recipe = read_recipe(json.at("preprocessing"));
  model.takes_inputs = json.at("takes_inputs");
  model.channels = json.at("channels");
  model.witness = under(tensors, "witness/");
  return saved;
}

}  // namespace

std::map<std::string, std::string> SavedDetector::files() const {
  NamedTensors tensors = {{"calibration", to_tensor(calibration.scores())},
                          {"fitted", to_tensor(Indices(fitted.begin(), fitted.end()))}};
  for (const auto& [prefix, part] :
       {std::pair("state/", entrant.state), {"head/", lens.head.state()}, {"witness/", model.witness}}) {
    for (const auto& [name, tensor] : part) tensors[prefix + name] = tensor.contiguous();
  }
  std::string bytes = safetensors_bytes({tensors});
  Json json = {{"format", format_name},
               {"format_version", format_version},
               {"name", entrant.detector->name},
               {"layer", entrant.layer},
               {"setting", entrant.settings.front()},
               {"false_alarm_rate", false_alarm_rate},
               {"model", model.name},
               {"arch", model.arch},
               {"state_key", model.state_key},
               {"labels", model.labels},
               {"preprocessing", model.recipe ? recipe_json(*model.recipe) : Json()},
               {"no_exif", no_exif},
               {"up", up},
               {"takes_inputs", model.takes_inputs},
               {"channels", model.channels},
               {"pool", lens.pool},
               {"embedding", lens.embedding},
               {"layers", lens.layers},
               {"widths", widths},
               {"classes", lens.head.size() > 0 ? classes : Strings()},
               {"normal", normal},
               {"origin", origin}};
  json["seal"] = seal_of(json, bytes);
  std::map<std::string, std::string> files;
  files[detector_files[0]] = dump_json(json, 2) + "\n";
  files[detector_files[1]] = std::move(bytes);
  return files;
}

SavedDetector SavedDetector::load(const fs::path& folder) {
  const fs::path name = fs::path(detector_files[0]).filename();
  const fs::path file = folder.filename() == name   ? folder
                        : fs::exists(folder / name) ? folder / name
                                                    : folder / detector_files[0];
  const auto foreign = [&] {
    return Error(folder, "it is not a saved detector",
                 "give the folder `detector` that `unseen ood` or `unseen anomaly` wrote under --out");
  };
  if (!fs::exists(file)) throw foreign();
  try {
    const Json json = parse_json_object(read_file(file, 100'000'000), file, fit_again);
    if (json.value("format", "") != format_name) throw foreign();
    return read_detector(json, file);
  } catch (const Json::exception&) {
    throw Error(file, "a part of it is missing or damaged", fit_again);
  }
}

NamedTensors SavedDetector::witness(const Runtime& runtime) const {
  const ModelInfo& info = lens.model->info();
  const PassRequest request = request_for({entrant}, lens, layers_read(entrant, lens));
  Extractor extract = {lens.model, request.layers};
  if (request.logits && !info.classes.empty()) extract.outputs.push_back(logits_of(info));
  NamedTensors outputs;
  runtime.for_each(1, [&](int64_t) {
    for (size_t i = 0; const at::Tensor& output : extract(noise_inputs(1, model.channels, info.recipe.input), {}))
      outputs[extract.outputs[i++].info().name] = output;
  });
  return outputs;
}

void SavedDetector::require_same_model(const Runtime& runtime) const {
  const ModelInfo& info = lens.model->info();
  const auto has_layer = [&](const std::string& name) {
    return std::ranges::count(info.layers, name, &LayerInfo::name) > 0;
  };
  const bool has_layers = has_layer(entrant.layer) && has_layer(lens.embedding) &&
                          std::ranges::all_of(layers_read(entrant, lens), has_layer);
  const NamedTensors now = has_layers ? witness(runtime) : NamedTensors();
  const double tolerance = info.own_precision.ends_with("16") ? 2e-2 : 5e-4;
  const auto is_same = [&](const auto& entry) {
    const auto& [name, then] = entry;
    return now.contains(name) && now.at(name).sizes() == then.sizes() &&
           (now.at(name) - then).norm().le(tolerance * then.norm()).template item<bool>();
  };
  if (std::ranges::all_of(model.witness, is_same)) return;
  throw Error(info.name, "it does not compute what the detector's model did, so its scores would mean nothing",
              "give --model the very weights that the detector was fitted with, or fit it anew");
}

}  // namespace unseen::ood
