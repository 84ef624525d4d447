#include "unseen/commands/context.h"

#include <set>

#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"
#include "unseen/formats/hdf5.h"

namespace unseen {

NamedSource named_source(const std::string& typed, const std::string& option) {
  const size_t equals = fs::exists(typed) ? std::string::npos : typed.find('=');
  NamedSource named = {.source = std::string(trimmed(typed.substr(equals + 1))),
                       .is_named = equals != std::string::npos};
  if (named.source.starts_with("~/"))
    named.source.replace(0, 1, environment("HOME").value_or("~"));  // Which a shell leaves after '='.
  named.name = named.is_named ? std::string(trimmed(typed.substr(0, equals)))
                              : (fs::absolute(named.source) / "").parent_path().filename().string();
  if (named.name.empty() || named.source.empty())
    throw Error(option, sformat("'{}' is not NAME=DATA", typed), "give, say, sketch=pacs/sketch");
  return named;
}

Strings among(Strings classes, const Strings& typed) {
  std::set<std::string> wanted;
  for (const std::string& name : typed) wanted.insert(folded(name));
  std::erase_if(classes, [&](const std::string& name) { return !wanted.contains(folded(name)); });
  return classes;
}

std::string absolute_if_local(const std::string& name) {
  return !name.empty() && fs::exists(name) ? fs::absolute(name).lexically_normal().string() : name;
}

std::string short_path(const std::string& path) {
  Strings parts = split(path, '/');
  std::erase(parts, "");
  return parts.size() > 2 ? joined({parts.end() - 2, parts.end()}, "/") : path;
}

Field& Inputs::describe_model(Fields& fields) {
  return fields.add("model", &model, "A Hugging Face id, a checkpoint's folder, or a file of weights").positional();
}

void Inputs::describe(Fields& fields, bool required) {
  describe_model(fields).is_required = required;
  fields.add("data", &data, "A folder of classes or of splits, a CSV list, or arrays (IDX, NumPy, CIFAR, HDF5)")
      .positional()
      .is_required = required;
  data_options.describe(fields);
  model_options.describe(fields);
}

std::unique_ptr<NativeModel> Context::load(const Checkpoint& checkpoint, const Surgery& surgery) const {
  const OperatorThreads together(checkpoint.clip() ? runtime.threads : 1);  // For the text of its head.
  std::unique_ptr<NativeModel> model = checkpoint.load(surgery);
  if (!runtime.device.is_cpu()) model->copy_to(runtime.device);
  return model;
}

std::shared_ptr<Dataset> Context::dataset(const Inputs& inputs) const {
  const DataOptions& options = inputs.data_options;
  if (const auto open = opened.data.find(inputs.data); open != opened.data.end())
    return subset(open->second, options.selection.rows(open->second->catalog(), runtime.seed));
  std::shared_ptr<Dataset> data =
      live.data.contains(inputs.data)
          ? open_dataset(live.data.at(inputs.data)(options, runtime.progress), inputs.data, options, runtime.seed)
          : open_dataset(inputs.data, options, runtime.seed);
  if (data->catalog().holds_clouds) *has_clouds = true;
  if (data->catalog().holds_clouds && options.no_exif) throw Error("--no-exif", "it is for photos", "leave it out");
  if (!*has_clouds && options.up != "auto") throw Error("--up", "it is for meshes and point clouds", "leave it out");
  return data;
}

std::shared_ptr<Dataset> Context::further_dataset(const std::string& source, DataOptions options) const {
  options.class_map_may_miss = true;
  if (fs::is_directory(source) || folded(fs::path(source).extension().string()).starts_with(".np") ||
      has_hdf5_extension(source))
    options.root = options.path_column = options.label_column = options.group_column = "";
  return dataset({.data = source, .data_options = options});
}

Checkpoint Context::checkpoint(const Inputs& inputs) const {
  if (!live.models.contains(inputs.model)) return {inputs.model, inputs.model_options, runtime.progress};
  return checkpoint_of(live.models.at(inputs.model), inputs.model_options, runtime);
}

std::shared_ptr<Model> Context::model(const Inputs& inputs, const Dataset& data) const {
  if (opened.models.contains(inputs.model)) return opened.models.at(inputs.model);
  if (!live.models.contains(inputs.model)) {
    const Strings chosen = among(data.catalog().classes, inputs.data_options.selection.classes);
    return load(checkpoint(inputs), {.named_classes = chosen.empty() ? data.catalog().classes : chosen});
  }
  if (data.catalog().holds_clouds)
    throw Error(inputs.model, "a torch module is not run on point clouds",
                "save its state dict, and give that file with arch=");
  std::unique_ptr<Model> model =
      open_foreign(live.models.at(inputs.model), inputs.model_options, data.catalog().inputs, runtime);
  if (pass.device != "auto" && c10::Device(pass.device).type() != model->info().device.type())
    throw Error("--device", "a module runs where its weights are", "move the module there, and leave the option out");
  return model;
}

Features Context::saved_features(const std::string& name, const std::string& labels) const {
  return live.features.contains(name) ? foreign_features(live.features.at(name), name, labels)
                                      : open_features(name, labels);
}

bool Context::has_recipe(const std::string& model) const {
  return live.models.contains(model) ? live.models.at(model).has_recipe() : !fs::is_regular_file(model);
}

at::Tensor thumbnails(const Dataset& data, const Strings& names, int64_t side, const Runtime& runtime) {
  const Recipe square = {.shorter_side = side, .filter = Filter::bicubic, .input = {side, side}};
  at::Tensor pictures = at::empty({std::ssize(names), side, side, 3}, at::kByte).zero_();
  runtime.for_each(std::ssize(names), [&](int64_t i) {
    try {
      at::Tensor image = as_picture(data.load(data.catalog().row_of(names[i])).tensors.at("image"));
      if (image.is_floating_point()) {  // Its normalisation is not known, so its range is stretched to fit.
        image = image.narrow(2, 0, image.size(2) < 3 ? 1 : 3).expand({-1, -1, 3}) - image.min();
        image = (image * 255 / image.max().clamp_min(1e-9)).to(at::kByte);
      }
      pictures[i].copy_(square.frame(image));
    } catch (const Error&) {
      pictures[i].fill_(128);  // A picture that has gone since the pass is not worth losing the result for.
    }
  });
  return pictures;
}

Result describe_features(const Features& features) {
  const Catalog& catalog = features.catalog;
  Result result = {.notes = catalog.notes, .run = features.origin};
  const std::string model = short_path(features.origin.value("model", ""));
  result.subject =
      sformat("{}{}{}: {}{}", model.empty() ? "" : model + " on ", short_path(features.origin.value("data", "")),
              catalog.split.empty() ? "" : " (" + catalog.split + ")", counted(catalog.size(), "image"),
              catalog.classes.empty()
                  ? ""
                  : sformat(" in {} ({})", counted(std::ssize(catalog.classes), "class"), listed(catalog.classes, 5)));
  result.values = {{"found", catalog.size() + std::ssize(catalog.skipped)},
                   {"samples", catalog.size()},
                   {"skipped", catalog.skipped},
                   {"classes", catalog.classes}};
  if (!catalog.skipped.empty()) result.notes.push_back(skipped_note(catalog));
  if (!features.cache_trouble.empty()) result.notes.push_back(features.cache_trouble);
  result.run["cached"] = features.cached;
  return result;
}

std::string skipped_reasons(const Catalog& catalog) {
  Strings reasons;
  for (const Skipped& item : catalog.skipped) reasons.push_back(sformat("{} ({})", item.name, item.reason));
  return listed(reasons, 5);
}

std::string skipped_note(const Catalog& catalog) {
  const int64_t skipped = std::ssize(catalog.skipped);
  return sformat("Skipped {} of the {} found: {}.", with_commas(skipped), counted(catalog.size() + skipped, "image"),
                 skipped_reasons(catalog));
}

void add_skipped(const std::map<std::string, std::string>& reasons, Result& result) {
  Catalog lost;
  for (const auto& [name, reason] : reasons) lost.skipped.push_back({name, reason});
  result.values["skipped"] = lost.skipped;
  if (reasons.empty()) return;
  result.notes.push_back(sformat("Skipped {}: {}.", counted(std::ssize(reasons), "image"), skipped_reasons(lost)));
  result.sections.push_back(skipped_section(lost));
}

Section skipped_section(const Catalog& catalog) {
  if (catalog.skipped.empty()) return {};
  Table table = {.id = "skipped", .columns = {{"path", "image"}, {"reason", "why"}}};
  for (const Skipped& item : catalog.skipped) table.rows.push_back({{item.name}, {item.reason}});
  return {"Skipped images", "These are in no score.", {table}};
}

}  // namespace unseen
