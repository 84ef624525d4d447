// Lets the Python tests compare what no command shows with transformers and PyTorch.
// Usage: dump_step WHAT MODEL IN.safetensors OUT.safetensors DEVICE   WHAT is "tokens", "prompts" or a method of
// `adapt`.
#include <ATen/ops/cross_entropy_loss.h>

#include <iostream>

#include "unseen/core/device.h"
#include "unseen/models/checkpoint.h"
#include "unseen/models/clip/source.h"
#include "unseen/ops/training.h"
#include "unseen/train/objectives/adaptation.h"
#include "unseen/train/parameters.h"

namespace unseen {
namespace {

NamedTensors tokens(const std::string& model, const Safetensors& input) {
  const clip::Tokenizer tokenizer(*open_repository(model, {}));
  Indices all;
  for (const std::string& text : Json::parse(input.metadata.at("texts")).get<Strings>()) {
    const Indices own = tokenizer.encode(text);
    all.push_back(tokenizer.start());
    all.insert(all.end(), own.begin(), own.end());
    all.push_back(tokenizer.end());
  }
  return {{"tokens", to_tensor(all)}};
}

void add_gradients(const NamedTensors& tensors, NamedTensors& output) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.grad().defined()) output["gradient." + name] = tensor.grad();
  }
}

NamedTensors prompt_step(const std::string& model, const Safetensors& input, c10::Device device) {
  const Checkpoint checkpoint(model, {}, {});
  clip::Prompts prompts = checkpoint.clip()->prompts.value_or(clip::Prompts());
  for (auto& [name, tensor] : prompts.tensors) tensor = trainable(tensor, device);
  const auto reader = checkpoint.clip()->reader();
  move_tensors(reader->tower.tensors(), device);
  const clip::TextHead head(reader, prompts, prompts.classes);
  NamedTensors output = {{"logits", head.logits(input.tensors.at("embeddings").to(device))}};
  at::cross_entropy_loss(output["logits"], input.tensors.at("labels").to(device)).backward();
  add_gradients(prompts.tensors, output);
  return output;
}

/// The fourth of ten steps, at strength 2.
NamedTensors adaptation_step(const std::string& method, const std::string& name, const Safetensors& input,
                             c10::Device device) {
  const NamedTensors& given = input.tensors;
  const auto model = Checkpoint(name, {}, {}).load();
  model->copy_to(device);
  model->make_trainable();
  const adapt::Start start(given.at("source.embeddings"), to_vector<int64_t>(given.at("labels")));
  const auto objective = std::ranges::find(adapt::methods(), method, &adapt::Method::name)
                             ->make({start, given.at("target.embeddings"), 10, /*batch_size=*/1, 2, 0, device});
  objective->begin_step(0);
  objective->begin_step(3);
  NamedTensors output;
  for (const auto& [key, tensor] : objective->state()) output["before." + key] = tensor.detach().clone();
  std::vector<Batch> batches;
  for (const std::string domain : {"source", "target"})
    batches.push_back({to_vector<int64_t>(given.at(domain + ".rows")), {{"image", given.at(domain + ".pixels")}}});
  const ops::TrainingScope training(0);
  output["loss"] = objective->loss(*model, batches);
  output["loss"].backward();
  add_gradients(model->tensors(), output);
  add_gradients(objective->state(), output);
  for (const auto& [key, tensor] : objective->state()) output["after." + key] = tensor;
  return output;
}

}  // namespace
}  // namespace unseen

int main(int argc, char** argv) try {
  using namespace unseen;
  const Strings arguments(argv + 1, argv + argc);
  const std::string& what = arguments.at(0);
  const Safetensors input = read_safetensors(arguments.at(2));
  const c10::Device device = open_device(arguments.at(4), 0);
  NamedTensors output = what == "tokens"    ? tokens(arguments[1], input)
                        : what == "prompts" ? prompt_step(arguments[1], input, device)
                                            : adaptation_step(what, arguments[1], input, device);
  for (auto& [name, tensor] : output) tensor = tensor.detach().cpu().contiguous();
  write_safetensors(arguments[3], {output});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
