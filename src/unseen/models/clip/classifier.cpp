#include "unseen/models/clip/classifier.h"

#include "unseen/core/format.h"
#include "unseen/models/clip/image_tower.h"
#include "unseen/models/saved_configs.h"

namespace unseen::clip {
namespace {

Prompts prompts_of(const Source& source, const ModelOptions& options) {
  if (!source.prompts) return zero_shot(options.templates);
  Prompts prompts = *source.prompts;
  if (!options.templates.empty() || (prompts.is_fixed() && !options.labels.empty())) {
    throw Error(options.templates.empty() ? "--labels" : "--templates",
                sformat("what was learned in {} decides that", prompts.file.string()), "leave the option out");
  }
  for (auto& [name, tensor] : prompts.tensors) tensor = tensor.clone();
  return prompts;
}

void add_linear_head(const at::Tensor& weight, const at::Tensor& bias, NativeModel::Parts& parts) {
  parts.heads = {{parts.tensors["head.weight"] = weight,
                  parts.tensors["head.bias"] = bias.defined() ? bias : weight.new_zeros({weight.size(0)})}};
}

void add_head(const Source& source, const Prompts& prompts, const HeadClasses& classes, const Strings& names,
              NativeModel::Parts& parts) {
  const c10::NoGradGuard unrecorded;
  const std::shared_ptr<const Reader> reader = source.reader();
  if (!prompts.file.empty()) reader->require_fit(prompts);
  parts.info.classes = classes;
  parts.info.head_text = prompts.describe();
  if (prompts.is_linear()) return add_linear_head(prompts.tensors.at("weight"), prompts.tensors.at("bias"), parts);
  const TextHead head(reader, prompts, names);
  if (!head.is_conditional()) return add_linear_head(head.weights(), {}, parts);
  parts.classify = [head](const at::Tensor& embeddings) { return head.logits(embeddings); };
  // So that they follow the model to its device, and into its digest.
  parts.tensors.insert(reader->tower.tensors().begin(), reader->tower.tensors().end());
  parts.tensors.insert(prompts.tensors.begin(), prompts.tensors.end());
  parts.configs["config.json"]["names"] = names;
}

/// An ordinary checkpoint of CLIP, with the linear head in a file of its own.
NativeModel::Files files_of(const Source& source, const ModelInfo& info, const std::string& kind,
                            NamedTensors tensors) {
  NativeModel::Files files = source.small_files();
  files["preprocessor_config.json"] =
      saved_configs("transformers", ParsedJson::object(), info, false).at("preprocessor_config.json").dump(2);
  Prompts head = {.method = kind, .classes = labels_of(info.classes)};
  for (const std::string name : {"weight", "bias"}) head.tensors[name] = tensors.extract("head." + name).mapped();
  files[head_file] = head.bytes();
  tensors.merge(NamedTensors(source.reader()->tower.tensors()));
  files[source.shape.is_open_clip ? "open_clip_model.safetensors" : "model.safetensors"] = state_dict_bytes(tensors);
  return files;
}

}  // namespace

std::unique_ptr<NativeModel> classifier(const std::shared_ptr<Source>& source, ModelInfo info,
                                        const ModelOptions& options, const Strings& new_classes,
                                        const Strings& named_classes) {
  const bool is_new = !new_classes.empty();
  Prompts prompts = prompts_of(*source, options);
  if (is_new && (prompts.is_fixed() || prompts.method == "cocoop")) prompts = zero_shot("");

  NativeModel::Parts parts;
  parts.info = std::move(info);
  const Weights weights = source->weights(Tower::image);
  parts.backbone =
      load_image_tower(weights, source->shape, parts.info.recipe.input, /*normalises=*/prompts.method != "probe");
  weights.require_all_used();
  parts.tensors = weights.taken();
  parts.configs["config.json"] = source->config.json();
  parts.info.layers = parts.backbone->layers();
  parts.info.cost = parts.info.layers.back().cost;
  parts.info.why_no_head = "CLIP needs the names of some classes, which --labels can give";

  const std::optional<HeadClasses> given = is_new ? head_classes(new_classes) : options.head_classes(std::nullopt);
  const bool keeps_own = prompts.is_fixed() || (!given && named_classes.empty());
  const HeadClasses classes = given ? *given : head_classes(keeps_own ? prompts.classes : named_classes);
  Strings names;
  try {
    names = spoken_names(classes, /*are_given=*/given || keeps_own);
  } catch (const Error& error) {
    if (given && !is_new) throw;
    if (is_new || prompts.is_linear()) names = is_new ? new_classes : prompts.classes;
    parts.info.why_no_head = sformat("{} ({})", error.cause(), error.remedy());
  }
  if (names.size() == 1)
    parts.info.why_no_head = "CLIP chooses among classes, and there is only one (--labels can name more)";
  if (names.size() > 1) add_head(*source, prompts, classes, names, parts);
  parts.write = [source, info = parts.info, kind = prompts.method == "probe" ? "probe" : "linear"](
                    const NamedTensors& tensors) { return files_of(*source, info, kind, tensors); };
  return std::make_unique<NativeModel>(std::move(parts));
}

}  // namespace unseen::clip
