#include <ATen/ops/linear.h>

#include "unseen/core/format.h"
#include "unseen/models/architecture.h"
#include "unseen/models/preprocessing.h"

namespace unseen {
namespace {

class NativeModel final : public Model {
 public:
  NativeModel(ModelInfo info, std::unique_ptr<Backbone> backbone, ops::Affine head)
      : info_(std::move(info)), backbone_(std::move(backbone)), head_(std::move(head)) {}

  const ModelInfo& info() const override { return info_; }

  void forward(const at::Tensor& pixels, Taps& taps) const override {
    const at::Tensor embedding = backbone_->forward(pixels, taps);
    if (taps.done()) return;
    taps.offer(embedding_name, embedding);
    // In fp32 at any precision: it costs little, and rounded logits would tie.
    if (!taps.done() && head_.weight.defined())
      taps.offer(logits_name, at::linear(embedding, head_.weight, head_.bias));
  }

 private:
  ModelInfo info_;
  std::unique_ptr<Backbone> backbone_;
  ops::Affine head_;
};

const Architecture& find_architecture(const Config& config) {
  const std::string library = config.has("architecture") ? "timm" : "transformers";
  const std::string type = config.text(library == "timm" ? "architecture" : "model_type");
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

/// What says which network the weights belong to.
struct Description {
  std::unique_ptr<Repository> repository;  ///< Null if --arch gives only a name.
  Config config;
};

Description describe_checkpoint(const std::string& name, const ProgressSink& progress) {
  std::unique_ptr<Repository> repository = open_repository(name, progress);
  const auto file = repository->find("config.json");
  if (!file)
    throw repository->missing("config.json", "give a folder written by save_pretrained; MODEL comes before DATA");
  return {std::move(repository), Config(*file)};
}

Description describe_bare_file(const std::string& file, const ModelOptions& options, const ProgressSink& progress) {
  if (options.arch.empty()) {
    throw Error(file, "a bare file of weights does not say which network it belongs to",
                "give its folder if that has a config.json, or else say which with --arch, such as --arch resnet50");
  }
  Strings names;
  for (const Architecture& known : architectures()) {
    if (known.library == "timm") names.insert(names.end(), known.types.begin(), known.types.end());
  }
  const auto name = std::ranges::find(names, folded(options.arch), folded);
  if (name == names.end()) {
    if (contains(options.arch, '/') || fs::is_directory(options.arch))
      return describe_checkpoint(options.arch, progress);
    throw Error("--arch", sformat("'{}' is not a known architecture", options.arch),
                suggestion(options.arch, names) +
                    "give a timm name from `unseen list --json`, or the id or folder of a model like it");
  }
  if (!options.gives_whole_recipe()) {
    throw Error(file, "a bare file of weights does not say how images were prepared for it",
                "give --size, --mean and --std; torchvision's are usually --size 256,224 --mean 0.485,0.456,0.406 "
                "--std 0.229,0.224,0.225");
  }
  return {nullptr, Config("--arch " + *name, {{"architecture", *name}})};
}

Recipe read_recipe(const Description& description, const Architecture& architecture, const ModelOptions& options) {
  const bool is_timm = architecture.library == "timm";
  if (options.resize == "test" && (!is_timm || !options.size.empty())) {
    throw Error("--resize test", "only a timm checkpoint's own recipe has a separate test size",
                "leave the option out");
  }
  const auto has = [&](const char* file) { return description.repository->find(file).has_value(); };
  const bool has_own =
      description.repository && (is_timm || has("processor_config.json") || has("preprocessor_config.json"));
  if (!has_own && options.gives_whole_recipe())
    return options.applied_to({.rounds_crop = true});  // As torchvision crops.
  return options.applied_to(is_timm ? timm_recipe(description.config, options.resize == "test")
                                    : transformers_recipe(*description.repository, architecture.processor));
}

std::unique_ptr<Backbone> load_backbone(const Architecture& architecture, const Config& config, const Weights& weights,
                                        Size input) {
  if (config.count("num_channels", 3) != 3) throw config.unsupported("num_channels", "use a model that takes RGB");
  if (config.has("model_args") && !config.raw("model_args").empty()) {
    throw config.unsupported("model_args", "use a checkpoint of the unmodified architecture");
  }
  if (config.text("global_pool", architecture.pooling) != architecture.pooling) throw config.unsupported("global_pool");
  if (architecture.library != "timm") weights.rename(sformat(R"(^{}\.)", config.text("model_type")), "");
  weights.rename(R"(^(classifier\.1|fc|fc\.1|head|head\.fc)\.(?=weight|bias))", "classifier.");
  try {
    return architecture.load(config, weights, input);
  } catch (const c10::Error& error) {
    throw Error(config.file(),
                sformat("the network that it describes cannot run on inputs of {} x {} ({})", input.width, input.height,
                        split(error.msg(), '\n').front()),
                "use the size that the checkpoint was made for");
  }
}

}  // namespace

std::unique_ptr<Model> open_model(const std::string& name, const ModelOptions& options, const ProgressSink& progress) {
  const bool is_bare = fs::is_regular_file(name);
  if (!is_bare && !options.arch.empty())
    throw Error(name, "--arch is for a file of weights, and there is no such file",
                "check the path, or leave --arch out");
  const Description description =
      is_bare ? describe_bare_file(name, options, progress) : describe_checkpoint(name, progress);
  const Architecture& architecture = find_architecture(description.config);
  ModelInfo info = {.name = name,
                    .revision = is_bare ? "" : description.repository->revision(),
                    .architecture = architecture.title,
                    .recipe = read_recipe(description, architecture, options),
                    .why_no_head = "the checkpoint has no classification head"};

  const Weights weights(is_bare ? std::vector<fs::path>{name} : weight_files(*description.repository),
                        options.state_key,
                        sformat("{}{}", is_bare ? "--arch " + options.arch : "config.json",
                                options.size.empty() || !description.repository ? "" : " with this --size"));
  std::unique_ptr<Backbone> backbone = load_backbone(architecture, description.config, weights, info.recipe.input);
  info.layers = backbone->layers();
  ops::Affine head;
  if (const Weights classifier = weights / "classifier"; classifier.has("weight")) {
    const int64_t outputs = classifier.rows("weight");
    head = classifier.affine({outputs, info.layers.back().width});
    if (!head.weight.any().item<bool>()) {
      info.why_no_head = "the weights of the checkpoint's head are all zero";
      head = {};
    } else if (const std::optional<HeadClasses> given = options.head_classes(outputs)) {
      info.classes = *given;
    } else {
      // The labels of the model that --arch names are not those of weights that were fine-tuned from it.
      info.classes = is_bare ? HeadClasses(outputs) : read_classes(description.config, outputs);
    }
  }
  weights.require_all_used();
  if (info.classes.empty() && !options.labels.empty())
    throw Error("--labels", info.why_no_head, "leave the option out");
  return std::make_unique<NativeModel>(std::move(info), std::move(backbone), std::move(head));
}

}  // namespace unseen
