#pragma once

#include <functional>
#include <memory>
#include <string>

#include "unseen/models/checkpoint.h"
#include "unseen/models/layer_finder.h"

namespace unseen {

/// A network that something else runs, such as a torch module in Python. Any thread may call its functions.
struct ForeignNetwork {
  /// Takes one output, and says whether more are wanted.
  using Offer = std::function<bool(const std::string& name, const at::Tensor& value)>;

  std::string name;
  std::string architecture;
  std::string precision;
  c10::Device device = c10::kCPU;
  ParsedJson config = ParsedJson::object();  ///< As config.json would be, for a model of timm or transformers.
  std::string repository;                    ///< Where a transformers model came from.

  std::function<Trace(const at::Tensor& pixels)> trace;
  /// Offers the outputs that are `wanted`: those of calls as "module:<name>", the embedding, and the logits.
  std::function<void(const at::Tensor& pixels, const Strings& wanted, bool in_bf16, const Offer& offer)> run;
  /// The gradient at the pixels, given a function from one such output to the gradient there.
  std::function<at::Tensor(const at::Tensor& pixels, const std::string& output, const Model::Goal& slope)> gradient;
  std::function<ops::Affine()> head;
  /// Of its weights, settings and code; empty if they cannot be read.
  std::function<std::string()> digest;
  /// Writes its weights, as pytorch_model.bin, to a folder that lasts as long as the network does.
  std::function<fs::path()> save;

  bool has_recipe() const { return config.contains("pretrained_cfg") || !repository.empty(); }
};

/// `inputs` says what the data holds, if that is not pixels.
std::unique_ptr<Model> open_foreign(const ForeignNetwork& network, const ModelOptions& options,
                                    const std::optional<ReadyInputs>& inputs, const Runtime& runtime);

/// A copy that we run ourselves, for the commands that change a model. Throws unless it computes what the network does.
Checkpoint checkpoint_of(const ForeignNetwork& network, ModelOptions options, const Runtime& runtime);

}  // namespace unseen
