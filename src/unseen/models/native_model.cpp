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

}  // namespace

void ModelOptions::describe(Fields& fields) {
  fields.add("resize", &resize, "The checkpoint's own size; timm's larger test size; or images as they are")
      .one_of({"checkpoint", "test", "none"});
}

std::unique_ptr<Model> open_model(const std::string& name, const ModelOptions& options, const ProgressSink& progress) {
  const std::unique_ptr<Repository> repository = open_repository(name, progress);
  const auto config_file = repository->find("config.json");
  if (!config_file)
    throw repository->missing("config.json", "give a folder written by save_pretrained; MODEL comes before DATA");
  const Config config(*config_file);
  const Architecture& architecture = find_architecture(config);
  if (config.count("num_channels", 3) != 3) throw config.unsupported("num_channels", "use a model that takes RGB");

  if (config.has("model_args") && !config.raw("model_args").empty()) {
    throw config.unsupported("model_args", "use a checkpoint of the unmodified architecture");
  }
  if (config.text("global_pool", architecture.pooling) != architecture.pooling) throw config.unsupported("global_pool");

  if (options.resize == "test" && architecture.library != "timm") {
    throw Error("--resize test", "only timm checkpoints have a separate test size", "leave the option out");
  }

  ModelInfo info = {.name = name, .revision = repository->revision(), .architecture = architecture.title};
  info.recipe = architecture.library == "timm" ? timm_recipe(config, options.resize == "test")
                                               : transformers_recipe(*repository, architecture.processor);
  if (options.resize == "none") {
    info.recipe.squash = {};
    info.recipe.shorter_side = 0;
    info.recipe.crops = false;
  }

  const Weights weights(*repository);
  weights.rename(sformat(R"(^{}\.)", architecture.library == "timm" ? "timm_model" : config.text("model_type")), "");
  weights.rename(R"(^(classifier\.1|fc|head|head\.fc)\.(?=weight|bias))", "classifier.");
  std::unique_ptr<Backbone> backbone;
  try {
    backbone = architecture.load(config, weights, info.recipe.input);
  } catch (const c10::Error& error) {
    throw Error(config.file(),
                sformat("the network that it describes cannot run on inputs of {} x {} ({})", info.recipe.input.width,
                        info.recipe.input.height, split(error.msg(), '\n').front()),
                "use the checkpoint's own config and image processor");
  }
  info.layers = backbone->layers();
  ops::Affine head;
  info.why_no_head = "the checkpoint has no classification head";
  if (const Weights classifier = weights / "classifier"; classifier.has("weight")) {
    head = classifier.affine({classifier.rows("weight"), info.layers.back().width});
    if (head.weight.any().item<bool>()) {
      info.classes = read_classes(config, head.weight.size(0));
    } else {
      info.why_no_head = "the weights of the checkpoint's head are all zero";
      head = {};
    }
  }
  weights.require_all_used();
  return std::make_unique<NativeModel>(std::move(info), std::move(backbone), std::move(head));
}

}  // namespace unseen
