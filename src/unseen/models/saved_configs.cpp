#include "unseen/models/saved_configs.h"

#include <regex>

#include "unseen/core/format.h"

namespace unseen {
namespace {

ParsedJson image_processor(const Recipe& recipe) {
  const auto sides = [](Size size) { return ParsedJson{{"height", size.height}, {"width", size.width}}; };
  const bool resizes = recipe.shorter_side > 0 || recipe.squash != Size();
  // Of the processors that crop, BiT's alone takes any size as it is given.
  ParsedJson processor = {{"image_processor_type", recipe.crops ? "BitImageProcessor" : "ViTImageProcessor"},
                          {"do_resize", resizes},
                          {"size", recipe.shorter_side > 0 ? ParsedJson{{"shortest_edge", recipe.shorter_side}}
                                                           : sides(resizes ? recipe.squash : recipe.input)},
                          {"resample", std::array{0, 2, 3}[static_cast<size_t>(recipe.filter)]},
                          {"do_rescale", true},
                          {"rescale_factor", recipe.rescale},
                          {"do_normalize", true},
                          {"image_mean", recipe.mean},
                          {"image_std", recipe.deviation}};
  if (recipe.crops) processor.update({{"do_center_crop", true}, {"crop_size", sides(recipe.input)}});
  return processor;
}

ParsedJson timm_settings(const Recipe& recipe, size_t classes) {
  const int64_t resized = std::max(recipe.shorter_side, recipe.squash.height);
  constexpr double margin = 0.01;  // The resized side is read back by rounding down.
  const double share = resized > recipe.input.height
                           ? static_cast<double>(recipe.input.height) / (static_cast<double>(resized) + margin)
                           : 1;
  return {{"input_size", {3, recipe.input.height, recipe.input.width}},
          {"interpolation", name_of(recipe.filter)},
          {"crop_pct", share},
          {"crop_mode", recipe.shorter_side > 0 ? "center" : "squash"},
          {"mean", recipe.mean},
          {"std", recipe.deviation},
          {"num_classes", classes}};
}

}  // namespace

std::map<std::string, ParsedJson> saved_configs(const std::string& library, ParsedJson config, const ModelInfo& model,
                                                bool is_altered) {
  for (const char* stale : {"id2label", "label2id", "num_labels", "label_descriptions", "problem_type", "torch_dtype",
                            "_name_or_path", "out_features", "out_indices", "stage_names"}) {
    config.erase(stale);
  }
  if (model.recipe.takes_depth) config[depth_key] = depth_format_version;
  const Strings labels = labels_of(model.classes);
  if (library == "timm") {
    config.update({{"num_classes", labels.size()}, {"pretrained_cfg", timm_settings(model.recipe, labels.size())}});
    config.erase("label_names");
    if (!labels.empty()) config["label_names"] = labels;
    if (config["architecture"].get<std::string>().find("_patch") != std::string::npos) {
      config["model_args"]["img_size"] = {model.recipe.input.height, model.recipe.input.width};
    }
    return {{"config.json", config}};
  }
  config["dtype"] = "float32";
  if (!labels.empty()) config["num_labels"] = labels.size();
  if (ParsedJson& classes = config["architectures"];
      is_altered && classes.is_array() && !classes.empty() && classes[0].is_string()) {
    const std::string family = std::regex_replace(shortened(classes[0].get<std::string>(), 200),
                                                  std::regex("(For[A-Z].*|Model|Backbone)$"), "");
    classes = ParsedJson::array({family + (labels.empty() ? "Model" : "ForImageClassification")});
  }
  for (size_t output = 0; output < labels.size(); ++output) {
    config["id2label"][std::to_string(output)] = labels[output];
    config["label2id"][labels[output]] = output;
  }
  if (model.recipe.takes_clouds()) return {{"config.json", config}};
  return {{"config.json", config}, {"preprocessor_config.json", image_processor(model.recipe)}};
}

}  // namespace unseen
