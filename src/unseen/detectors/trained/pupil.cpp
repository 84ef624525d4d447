#include "unseen/detectors/trained/pupil.h"

#include "unseen/features/pooling.h"
#include "unseen/train/parameters.h"

namespace unseen::ood {

// The new head is never run. It is asked for because every kind of model then loads as one that can be trained.
Pupil::Pupil(const Checkpoint& checkpoint, c10::Device device)
    : model_(checkpoint.load({.classes = {"unused", "unused too"}})), lens_{model_.get(), "auto", embedding_name} {
  model_->copy_to(device);
  for (const PooledLayer& layer : pooled_layers(model_->info(), {})) lens_.layers.push_back(layer.info().name);
}

void Pupil::store(State& state) const {
  for (const auto& [weight, bias] : model_->heads()) weight.requires_grad_(false), bias.requires_grad_(false);
  for (const auto& [key, tensor] : changing(model_->tensors())) {
    state[std::string(network_prefix) + key] = tensor.detach().cpu();
    tensor.requires_grad_(false);
  }
}

void Pupil::restore(const State& state, const fs::path& folder) const {
  for (const auto& [name, saved] : state) {
    if (!name.starts_with(network_prefix)) continue;
    const auto own = model_->tensors().find(name.substr(network_prefix.size()));
    if (own == model_->tensors().end() || own->second.sizes() != saved.sizes())
      throw Error(folder, "its trained weights have other names or shapes than this model's",
                  "give --model the checkpoint that it was trained from, in the same library's layout");
    own->second.copy_(saved);
  }
}

}  // namespace unseen::ood
