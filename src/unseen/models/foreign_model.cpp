#include "unseen/models/foreign_model.h"

#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/models/preprocessing.h"
#include "unseen/ops/backward.h"
#include "unseen/ops/precision.h"

namespace unseen {
namespace {

constexpr const char* say_how =
    "give size, mean and std, or a data set whose transform makes the module's inputs; torchvision's are usually "
    "size=(256, 224), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)";

Recipe own_recipe(const ForeignNetwork& network, const ModelOptions& options, const ProgressSink& progress) {
  try {
    if (network.config.contains("pretrained_cfg"))
      return timm_recipe(Config("pretrained_cfg", network.config), options.resize == "test");
    if (!network.repository.empty()) return transformers_recipe(*open_repository(network.repository, progress), "");
  } catch (const Error& error) {
    if (!options.gives_whole_recipe())
      throw Error(network.name, sformat("its preprocessing cannot be read ({})", error.what()), say_how);
  }
  if (!options.gives_whole_recipe())
    throw Error(network.name, "the module does not say how images were prepared for it", say_how);
  return {.rounds_crop = true};  // As torchvision crops.
}

/// Of inputs that are ready, all that matters is their size, and whether they ought to have been normalised.
Recipe recipe_for(const ReadyInputs& inputs, const ForeignNetwork& network, const ModelOptions& options) {
  const Recipe given = options.applied_to({});
  if (!options.size.empty() || given.mean != Recipe().mean || given.deviation != Recipe().deviation) {
    throw Error(network.name, "the data holds tensors that go to it as they are, so size, mean and std cannot apply",
                "leave them out, or give the images themselves");
  }
  Recipe recipe = {.input = {inputs.shape[0], inputs.shape[1]}};
  const auto is_positive = [](const ParsedJson& mean) { return mean > 0; };
  const ParsedJson mean = network.config.value("/pretrained_cfg/mean"_json_pointer, ParsedJson::array());
  if (!network.repository.empty() || std::ranges::any_of(mean, is_positive)) recipe.mean = {0.5, 0.5, 0.5};
  return options.applied_to(recipe);
}

HeadClasses classes_of(const ForeignNetwork& network, const ModelOptions& options, int64_t outputs) {
  if (const std::optional<HeadClasses> given = options.head_classes(outputs)) return *given;
  try {
    return read_classes(Config(network.name, network.config), outputs);
  } catch (const Error&) {
    return HeadClasses(outputs);  // The head has been replaced since the config was made.
  }
}

/// A module that calls squeeze() would lose the axis of a batch of one.
at::Tensor two_or_more(const at::Tensor& images) {
  return images.size(0) == 1 ? images.expand({2, -1, -1, -1}) : images;
}

class ForeignModel final : public Model {
 public:
  ForeignModel(ForeignNetwork network, const Recipe& recipe, int64_t channels, const ModelOptions& options)
      : network_(std::move(network)) {
    const Trace trace = network_.trace(noise_inputs(traced_images, channels, recipe.input));
    info_.name = network_.name;
    info_.architecture = network_.architecture;
    info_.recipe = recipe;
    info_.cost = trace.embedding.cost_after / traced_images;
    info_.why_no_head = "the module does not end in a classification head";
    info_.device = network_.device;
    info_.own_precision = network_.precision;
    info_.mixes_images = trace.mixes_images;
    if (trace.outputs > 0) info_.classes = classes_of(network_, options, trace.outputs);
    for (FoundLayer& layer : find_layers(trace, recipe.input)) {
      layer.info.cost = std::min(layer.info.cost, info_.cost);
      info_.layers.push_back(layer.info);
      outputs_[layer.info.name == embedding_name ? embedding_name : "module:" + layer.source] = layer;
    }
    if (std::ranges::all_of(info_.layers, &LayerInfo::is_minor)) {
      throw Error(info_.name, "no part of it gives one vector, sequence of tokens or map for each image",
                  "give a module that takes [batch, channels, height, width]");
    }
    outputs_[logits_name] = {{.name = logits_name, .width = trace.outputs}, logits_name, {0, 1}};
    for (const Call& call : trace.calls) behaviour_ += call.name + call.checksum;
    behaviour_ += trace.checksum;
  }

  const ModelInfo& info() const override { return info_; }

  void forward(const at::Tensor& images, Taps& taps) const override {
    const at::Tensor pixels = two_or_more(images);
    Strings wanted;
    for (const auto& [source, layer] : outputs_) {
      if (taps.wants(layer.info.name)) wanted.push_back(source);
    }
    network_.run(
        pixels, wanted, ops::operand_type() == at::kBFloat16, [&](const std::string& source, const at::Tensor& value) {
          const auto& [layer, call, axes] = outputs_.at(source);
          if (value.dim() != std::ssize(axes) || value.size(axes[0]) != pixels.size(0) ||
              value.size(axes[layer.layout == Layout::tokens ? 2 : 1]) != layer.width) {
            throw Error(info_.name,
                        c10::str("its ", layer.name, " gives ", value.sizes(), " for ", pixels.size(0), " images"),
                        "name other layers, whose shape depends on the batch alone");
          }
          taps.offer(layer.name, value.permute(axes).narrow(0, 0, images.size(0)));
          return !taps.done();
        });
    if (!taps.done())
      throw Error(info_.name, "it does not run the same layers for every image", "name layers that always run");
  }

  ops::Affine head() const override { return network_.head(); }

  at::Tensor gradient(const at::Tensor& images, const std::string& layer, const Goal& goal) const override {
    const auto output = std::ranges::find(outputs_, layer, [](const auto& entry) { return entry.second.info.name; });
    const auto slope = [&](const at::Tensor& value) {
      return ops::gradient_at(value, [&](const at::Tensor& x) {
        return goal(x.permute(output->second.axes).narrow(0, 0, images.size(0)));
      });
    };
    return network_.gradient(two_or_more(images), output->first, slope).narrow(0, 0, images.size(0));
  }

  std::string digest(const Runtime& /*runtime*/) const override {
    const std::string own = network_.digest();
    return own.empty() ? "" : sha256(own + behaviour_);
  }

 private:
  ForeignNetwork network_;
  ModelInfo info_;
  std::map<std::string, FoundLayer> outputs_;  ///< By the network's name for each.
  std::string behaviour_;
};

void require_same_outputs(const Model& original, const Model& copy) {
  const std::string name = original.info().classes.empty() ? embedding_name : logits_name;
  const auto output_of = [&](const Model& model) {
    at::Tensor value;
    Taps taps;
    taps.want(name, [&](const at::Tensor& x) { value = x.to(at::kCPU, at::kFloat, false, /*copy=*/true); });
    model.forward(noise_inputs(traced_images, 3, copy.info().recipe.input), taps);
    return value;
  };
  const at::Tensor theirs = output_of(original);
  const at::Tensor ours = output_of(copy);
  const double tolerance = original.info().own_precision == "fp32" ? 1e-3 : 5e-2;
  if (!ours.defined() || ours.sizes() != theirs.sizes() ||
      (ours - theirs).norm().le(tolerance * theirs.norm()).logical_not().item<bool>()) {
    throw Error("", "it computes something other than its config describes", "");
  }
}

}  // namespace

std::unique_ptr<Model> open_foreign(const ForeignNetwork& network, const ModelOptions& options,
                                    const std::optional<ReadyInputs>& inputs, const Runtime& runtime) {
  if (!options.arch.empty() || !options.state_key.empty())
    throw Error(network.name, "--arch and --state-key are for a file of weights", "leave them out");
  const Recipe recipe =
      inputs ? recipe_for(*inputs, network, options)
             : options.applied_to(options.recipe ? *options.recipe : own_recipe(network, options, runtime.progress));
  return std::make_unique<ForeignModel>(network, recipe, inputs ? inputs->shape[2] : 3, options);
}

Checkpoint checkpoint_of(const ForeignNetwork& network, ModelOptions options, const Runtime& runtime) {
  const auto refusal = [&](const std::string& cause) {
    return Error(network.name, "this command works on a copy in one of our own architectures, and " + cause,
                 "use a classifier of timm or transformers that `unseen list` names; any module can go through "
                 "layers, features and evaluate");
  };
  if (network.config.empty()) throw refusal("the module has no config");
  const std::unique_ptr<Model> original = open_foreign(network, options, std::nullopt, runtime);
  options.recipe = original->info().recipe;
  try {
    const fs::path folder = network.save();
    write_file(folder / "config.json", network.config.dump());
    Checkpoint checkpoint(folder, options, runtime.progress);
    runtime.for_each(1, [&](int64_t) { require_same_outputs(*original, *checkpoint.load()); });
    checkpoint.rename(network.name);
    return checkpoint;
  } catch (const Error& error) {
    throw refusal(error.cause());
  }
}

}  // namespace unseen
