#include "unseen/models/checkpoint.h"

#include "unseen/core/format.h"
#include "unseen/core/random.h"
#include "unseen/models/clip/classifier.h"
#include "unseen/models/preprocessing.h"
#include "unseen/models/saved_configs.h"

namespace unseen {
namespace {

const Architecture& find_architecture(const Config& config) {
  const std::string library = config.has("model_cfg")                 ? "open_clip"
                              : config.has("architecture")            ? "timm"
                              : config.text("library") == own_library ? own_library
                                                                      : "transformers";
  if (library == own_library && config.count("format_version", 1) > own_format_version)
    throw config.unsupported("format_version", "use the release that saved it, or a later one");
  const std::string type =
      library == "open_clip" ? "clip" : config.text(library == "timm" ? "architecture" : "model_type");
  Strings supported;
  for (const Architecture& architecture : architectures()) {
    if (architecture.library == library && contains(architecture.types, type)) return architecture;
    supported.push_back(sformat("{} ({})", architecture.title, architecture.library));
  }
  throw Error(
      config.file(),
      type.empty() ? "it names no architecture" : sformat("the {} architecture '{}' is not supported", library, type),
      sformat("use one of {}; `unseen list` has the details", listed(supported, supported.size())));
}

Strings timm_names() {
  Strings names;
  for (const Architecture& known : architectures()) {
    if (known.library == "timm") names.insert(names.end(), known.types.begin(), known.types.end());
  }
  return names;
}

/// The config of the network of point clouds that has this name, if one has.
std::optional<Config> cloud_config(const std::string& name) {
  for (const Architecture& known : architectures()) {
    if (known.library == own_library && contains(known.types, folded(name)))
      return Config(name, {{"library", own_library}, {"model_type", folded(name)}});
  }
  return std::nullopt;
}

std::optional<Config> timm_config(const std::string& name, const std::string& where) {
  const Strings names = timm_names();
  const auto found = std::ranges::find(names, folded(name), folded);
  return found == names.end() ? std::nullopt : std::optional(Config(where, {{"architecture", *found}}));
}

std::optional<Config> untrained_config(const std::string& name, const ModelOptions& options) {
  return options.untrained ? timm_config(name, name) : cloud_config(name);
}

std::unique_ptr<Backbone> load_backbone(const Architecture& architecture, const Config& config, const Weights& weights,
                                        Size input) {
  if (config.count("num_channels", 3) != 3) throw config.unsupported("num_channels", "use a model that takes RGB");
  const ParsedJson arguments = config.section("model_args").json();
  for (const auto& [name, value] : arguments.items()) {
    // timm saves these three even when they change nothing.
    const bool is_usual = name == "num_classes" || (name == "in_chans" && value == 3) ||
                          (name == "global_pool" && value == architecture.pooling);
    if (!is_usual && !contains(architecture.model_arguments, name))
      throw config.unsupported("model_args", "use a checkpoint of the unmodified architecture");
  }
  if (config.text("global_pool", architecture.pooling) != architecture.pooling) throw config.unsupported("global_pool");
  try {
    return architecture.load(config, weights, input);
  } catch (const c10::Error& error) {
    throw Error(config.file(),
                sformat("the network that it describes cannot run on inputs of {} x {} ({})", input.width, input.height,
                        split(error.msg(), '\n').front()),
                "use the size that the checkpoint was made for");
  }
}

CutPoint point_of(const LayerInfo& layer) {
  const Strings words = split(layer.name, '.');
  return {parse_integer(words.at(1)).value_or(0), layer.is_inner ? parse_integer(words.back()).value_or(0) : 0};
}

}  // namespace

HeadClasses read_classes(const Config& config, int64_t outputs) {
  Strings labels(outputs);
  const std::string key = config.has("label_names") ? "label_names" : "id2label";
  if (!config.has(key)) {
    // timm stores no names with ImageNet heads. Its tags end with the data set that the head was trained on.
    const bool on_imagenet = config.section("pretrained_cfg").text("tag").find("1k") != std::string::npos;
    return on_imagenet && outputs == 1000 ? imagenet_classes() : head_classes(labels);
  }
  if (std::ssize(config.raw(key)) != outputs) {
    throw Error(config.file(),
                sformat("'{}' has {} labels but the head has {} outputs", key, config.raw(key).size(), outputs),
                "take config.json and the weights from the same checkpoint");
  }
  for (const auto& [position, label] : config.raw(key).items()) {
    const int64_t output = parse_integer(position).value_or(-1);
    if (output < 0 || output >= outputs) throw config.unsupported(key);
    labels[output] = label.is_string() ? label.get<std::string>() : label.dump();
  }
  return head_classes(labels);
}

Checkpoint::Checkpoint(std::string name, ModelOptions options, const ProgressSink& progress)
    : name_(std::move(name)), options_(std::move(options)) {
  std::optional<clip::Prompts> prompts = clip::find_prompts(name_);
  if (prompts && options_.arch.empty() && prompts->backbone.starts_with('/') && !fs::exists(prompts->backbone)) {
    throw Error(name_, sformat("the CLIP model that it was learned with is no longer at {}", prompts->backbone),
                "say where it is with --arch");
  }
  is_bare_ = !prompts && fs::is_regular_file(name_);
  is_untrained_ = !is_bare_ && untrained_config(name_, options_) && !fs::exists(fs::path(name_) / "config.json");
  towers_ = !prompts ? name_ : options_.arch.empty() ? prompts->backbone : options_.arch;
  description_ = prompts ? read_description(towers_, progress) : describe(progress);
  architecture_ = &find_architecture(description_.config);
  const bool is_clip = architecture_->load == nullptr;
  if (!is_clip && (prompts || !options_.templates.empty())) {
    throw Error(prompts ? name_ : "--templates", sformat("prompts are for CLIP, not for a {}", architecture_->title),
                prompts ? "give --arch the model that they were learned with" : "leave the option out");
  }
  recipe_ = read_recipe();
  if (is_untrained_) return;
  files_ = is_bare_ ? std::vector<fs::path>{name_}
                    : weight_files(*description_.repository, library() == "open_clip" ? "open_clip_" : "");
  if (is_clip)
    clip_ = std::make_shared<clip::Source>(description_.repository, description_.config, files_, options_.state_key,
                                           std::move(prompts));
}

Checkpoint::Description Checkpoint::read_description(const std::string& name, const ProgressSink& progress) {
  const std::shared_ptr<Repository> repository = open_repository(name, progress);
  std::optional<Config> config;
  if (const auto file = repository->find("config.json")) config.emplace(*file);
  // timm describes only the image tower of a CLIP.
  if (!config || config->text("architecture").find("clip") != std::string::npos) {
    if (const auto whole = repository->find("open_clip_config.json")) config.emplace(*whole);
  }
  if (config) return {repository, std::move(*config)};
  Strings within;
  for (const char* place : {"model", "model/rgb", "model/depth", "rgb", "depth"}) {
    if (fs::exists(fs::path(name) / place / "config.json")) within.push_back((fs::path(name) / place).string());
  }
  throw repository->missing("config.json", within.empty()
                                               ? "give a folder written by save_pretrained; MODEL comes before DATA"
                                               : "give a model inside it: " + listed(within));
}

Checkpoint::Description Checkpoint::describe(const ProgressSink& progress) const {
  const std::string& arch = options_.arch;
  if (const std::optional<Config> config = is_bare_ ? cloud_config(arch) : untrained_config(name_, options_);
      config && (is_bare_ || (is_untrained_ && arch.empty())))
    return {nullptr, *config};
  if (options_.untrained && !contains(name_, '/') && !fs::exists(name_)) {
    throw Error(
        name_, "it is neither a folder nor a known architecture",
        suggestion(name_, timm_names()) + "give a timm name from `unseen list --json`, a folder or an owner/name");
  }
  if (!is_bare_ && arch.empty()) return read_description(name_, progress);
  if (!is_bare_)
    throw Error(name_, "--arch is for a file of weights, and there is no such file",
                "check the path, or leave --arch out");
  if (arch.empty()) {
    throw Error(name_, "a bare file of weights does not say which network it belongs to",
                "give its folder if that has a config.json, or else say which with --arch, such as --arch resnet50");
  }
  const std::optional<Config> config = timm_config(arch, "--arch " + arch);
  if (!config) {
    if (contains(arch, '/') || fs::is_directory(arch)) return read_description(arch, progress);
    throw Error("--arch", sformat("'{}' is not a known architecture", arch),
                suggestion(arch, timm_names()) +
                    "give a timm name from `unseen list --json`, or the id or folder of a model like it");
  }
  if (!options_.gives_whole_recipe()) {
    throw Error(name_, "a bare file of weights does not say how images were prepared for it",
                "give --size, --mean and --std; torchvision's are usually --size 256,224 --mean 0.485,0.456,0.406 "
                "--std 0.229,0.224,0.225");
  }
  return {nullptr, *config};
}

Recipe Checkpoint::read_recipe() const {
  const auto& [repository, config] = description_;
  if (config.count(depth_key, 1) > depth_format_version)
    throw config.unsupported(depth_key, "use the release that saved it, or a later one");
  const auto finished = [&](Recipe recipe) {
    recipe.takes_depth |= description_.config.has(depth_key);
    return options_.applied_to(recipe);
  };
  if (options_.recipe) return finished(*options_.recipe);
  if (is_untrained_ && options_.untrained) return options_.applied_to(*options_.untrained);
  if (Recipe own = architecture_->cloud_recipe; own.takes_clouds()) {
    own.input.height = config.count("points", own.input.height);
    if (own.input.height > largest_input_side) throw config.unsupported("points");
    if (own.neighbours > 0) own.neighbours = config.count("neighbours", own.neighbours);
    return options_.applied_to(own);
  }
  const bool is_timm = library() == "timm";
  if (options_.resize == "test" && (!is_timm || !options_.size.empty())) {
    throw Error("--resize test", "only a timm checkpoint's own recipe has a separate test size",
                "leave the option out");
  }
  const auto has = [&](const char* file) { return description_.repository->find(file).has_value(); };
  if (library() == "open_clip" && !has("preprocessor_config.json"))
    return options_.applied_to(open_clip_recipe(config));
  if (options_.gives_whole_recipe() &&
      !(repository && (is_timm || has("processor_config.json") || has("preprocessor_config.json")))) {
    return finished({.rounds_crop = true});  // As torchvision crops.
  }
  return finished(is_timm ? timm_recipe(config, options_.resize == "test")
                          : transformers_recipe(*repository, architecture_->processor));
}

Weights Checkpoint::read_weights(const Surgery& surgery) const {
  const Weights weights =
      is_untrained_ ? Weights(surgery.seed)
                    : Weights(files_, options_.state_key,
                              sformat("{}{}", is_bare_ ? "--arch " + options_.arch : "config.json",
                                      options_.size.empty() || !description_.repository ? "" : " with this --size"));
  if (library() != "timm") weights.rename(sformat(R"(^{}\.)", description_.config.text("model_type")), "");
  weights.rename(R"(^(classifier\.[16]|fc|fc\.1|head|head\.fc)\.(?=weight|bias))", "classifier.");
  const Storage& storage = architecture_->storage;
  if (library() == own_library) weights.rename(sformat(R"(^{}\.)", storage.head), "classifier.");
  weights.keep_names();
  if (surgery.last_layer || surgery.leaves_encoder || !surgery.classes.empty())
    weights.ignore(R"(^(cls_|distillation_)?classifier\.(weight|bias))");
  if (!surgery.classes.empty()) (weights / "classifier").start_fresh(derive_seed(surgery.seed, "head"));
  if (storage.final_norm.empty()) return weights;
  // After a cut, the final norm would see features that it was not trained for, and perhaps of another width.
  if (surgery.last_layer) weights.ignore(sformat(R"(^{}\.)", storage.final_norm));
  const bool is_wanted = storage.head_holds_norm ? !surgery.classes.empty() : surgery.last_layer.has_value();
  if (const Weights norm = weights / storage.final_norm; is_wanted && !norm.has("weight")) norm.start_fresh(0);
  return weights;
}

void Checkpoint::load_heads(const Weights& weights, const Surgery& surgery, NativeModel::Parts& parts) const {
  const Strings scopes = weights.has("cls_classifier.weight") ? Strings{"cls_classifier", "distillation_classifier"}
                                                              : Strings{"classifier"};
  if (!(weights / scopes.front()).has("weight")) return;
  ModelInfo& info = parts.info;
  const int64_t outputs =
      surgery.classes.empty() ? (weights / scopes.front()).rows("weight") : std::ssize(surgery.classes);
  for (const std::string& scope : scopes)
    parts.heads.push_back((weights / scope).affine({outputs, info.layers.back().width / std::ssize(scopes)}));
  if (!surgery.classes.empty()) {
    info.classes = head_classes(surgery.classes);
  } else if (!parts.heads.front().weight.any().item<bool>()) {
    info.why_no_head = "the weights of the checkpoint's head are all zero";
    parts.heads.clear();
  } else if (const std::optional<HeadClasses> given = options_.head_classes(outputs)) {
    info.classes = *given;
  } else {
    // The labels of the model that --arch names are not those of weights that were fine-tuned from it.
    info.classes = is_bare_ ? HeadClasses(outputs) : read_classes(description_.config, outputs);
  }
}

std::string Checkpoint::saved_key(const std::string& key) const {
  const Storage& storage = architecture_->storage;
  const std::string scope = key.substr(0, key.rfind('.'));
  if (scope == "classifier") return storage.head + key.substr(scope.size());
  const bool is_outside = scope.ends_with("_classifier") || (storage.head_holds_norm && scope == storage.final_norm);
  return library() != "transformers" || is_outside ? key : description_.config.text("model_type") + "." + key;
}

std::unique_ptr<NativeModel> Checkpoint::load(const Surgery& surgery) const {
  if (is_untrained_ && surgery.classes.empty() && !surgery.leaves_encoder) {
    throw Error(
        name_, "it has not been trained, so its weights would be random",
        sformat("give the model that `unseen finetune {0} DATA --out DIR` saves; or a file of weights, with --arch {0}",
                name_));
  }
  const bool is_altered = surgery.last_layer || surgery.leaves_encoder || !surgery.classes.empty();
  ParsedJson settings = description_.config.json();
  if (recipe_.takes_clouds())
    settings.update({{"format_version", own_format_version}, {"points", recipe_.input.height}});
  if (recipe_.neighbours > 0) settings["neighbours"] = recipe_.neighbours;
  if (surgery.leaves_encoder && contains(architecture_->model_arguments, "head")) settings["model_args"]["head"] = "";
  if (surgery.last_layer)
    TORCH_CHECK(can_cut(*surgery.last_layer) && architecture_->cut(settings, point_of(*surgery.last_layer)));
  // Member by member: GCC 12 destroys a nested aggregate twice if a later initialiser throws.
  NativeModel::Parts parts;
  parts.info = {.name = name_,
                .revision = is_bare_ || is_untrained_ ? "" : description_.repository->revision(),
                .architecture = architecture_->title,
                .recipe = recipe_,
                .why_no_head = "the checkpoint has no classification head"};
  parts.info.mapped_files = std::vector<WatchedFile>(files_.begin(), files_.end());
  if (clip_) return clip::classifier(clip_, std::move(parts.info), options_, surgery.classes, surgery.named_classes);
  const Weights weights = read_weights(surgery);
  parts.backbone = load_backbone(*architecture_, Config(description_.config.file(), settings), weights, recipe_.input);
  parts.info.layers = parts.backbone->layers();
  parts.info.cost = parts.info.layers.back().cost;
  load_heads(weights, surgery, parts);
  if (!surgery.last_layer) weights.require_all_used();
  if (!is_altered && parts.info.classes.empty() && !options_.labels.empty())
    throw Error("--labels", parts.info.why_no_head, "leave the option out");
  for (const auto& [key, tensor] : weights.taken()) parts.tensors[saved_key(key)] = tensor;
  parts.configs = saved_configs(library(), std::move(settings), parts.info, is_altered);
  return std::make_unique<NativeModel>(std::move(parts));
}

bool Checkpoint::can_cut(const LayerInfo& layer) const {
  ParsedJson settings = description_.config.json();
  return layer.name != embedding_name && architecture_->cut != nullptr && architecture_->cut(settings, point_of(layer));
}

}  // namespace unseen
