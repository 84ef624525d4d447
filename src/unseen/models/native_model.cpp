#include "unseen/models/native_model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>

#include "unseen/core/digest.h"
#include "unseen/ops/pool.h"

namespace unseen {

void NativeModel::forward(const at::Tensor& pixels, Taps& taps) const {
  const at::Tensor embedding = parts_.backbone->forward(pixels.to(info().device), taps);
  if (taps.done()) return;
  taps.offer(embedding_name, embedding);
  if (!taps.done() && parts_.classify) taps.offer(logits_name, parts_.classify(embedding));
  if (taps.done() || heads().empty()) return;
  // In fp32 at any precision: it costs little, and rounded logits would tie.
  const std::vector<at::Tensor> shares = embedding.chunk(std::ssize(heads()), 1);
  at::Tensor sum = at::linear(shares[0], heads()[0].weight, heads()[0].bias);
  for (size_t i = 1; i < shares.size(); ++i) sum = sum + at::linear(shares[i], heads()[i].weight, heads()[i].bias);
  taps.offer(logits_name, sum / std::ssize(heads()));
}

std::string NativeModel::digest(const Runtime& runtime) const {
  Strings parts = keys_of(tensors());
  runtime.for_each(std::ssize(parts),
                   [&](int64_t i) { parts[i] = sha256(bytes_of(tensors().at(parts[i]).cpu().contiguous())); });
  return sha256(info().recipe.describe() + config().dump(-1, ' ', false, ParsedJson::error_handler_t::replace) +
                joined(parts, ""));
}

ops::Affine NativeModel::head() const {
  if (heads().empty()) return {};
  std::vector<at::Tensor> weights;
  at::Tensor bias = at::empty({heads().front().weight.size(0)}, at::kFloat).zero_();
  for (const ops::Affine& part : heads()) {
    weights.push_back(part.weight.detach().cpu());
    if (part.bias.defined()) bias += part.bias.detach().cpu();
  }
  return {at::cat(weights, 1) / std::ssize(heads()), bias / std::ssize(heads())};
}

int64_t NativeModel::weight_count() const {
  int64_t count = 0;
  for (const auto& [key, tensor] : tensors()) count += tensor.numel();
  return count;
}

at::Tensor NativeModel::output(const at::Tensor& pixels, const std::string& name) const {
  at::Tensor value;
  Taps taps;
  taps.want(name, [&](const at::Tensor& x) { value = x; });  // Nothing runs after it, so nothing writes over it.
  forward(pixels, taps);
  return value;
}

void move_tensors(const NamedTensors& tensors, c10::Device device) {
  const c10::NoGradGuard unrecorded;
  for (const auto& [key, tensor] : tensors) {
    tensor.set_data(tensor.to(device, at::kFloat, /*non_blocking=*/false, /*copy=*/true));
    ops::mark_changed(tensor);
  }
}

void NativeModel::copy_to(c10::Device device) {
  move_tensors(tensors(), device);
  parts_.info.device = device;
  parts_.info.mapped_files.clear();
}

void NativeModel::make_trainable(const std::string& frozen_layer) {
  if (parts_.classify)
    throw Error(info().name, "its head depends on the image, and cannot be trained further",
                "give CLIP itself as MODEL");
  for (auto& [key, tensor] : parts_.tensors) {
    // Convolutions take filters, and give their gradients, in this order. Larger ones may serve a linear layer.
    if (key.ends_with("weight") && tensor.dim() == 4 && tensor.size(1) > 3 && tensor.size(2) == 3)
      tensor.set_data(tensor.detach().contiguous(at::MemoryFormat::ChannelsLast));
    tensor.requires_grad_(!key.ends_with("running_mean") && !key.ends_with("running_var"));
  }
  if (frozen_layer.empty()) return;
  info().layer(frozen_layer, "--freeze");
  // Autograd knows which weights a layer depends on, whatever the architecture.
  const c10::AutoGradMode recorded(true);
  const Size input = info().recipe.input;
  output(ops::as_map(at::empty({1, input.height, input.width, 3}, at::kFloat).zero_()), frozen_layer).sum().backward();
  for (const auto& [key, tensor] : tensors()) {
    if (std::exchange(tensor.mutable_grad(), {}).defined()) tensor.requires_grad_(false);
  }
}

bool NativeModel::learns_batch_statistics() const {
  return std::ranges::any_of(keys_of(tensors()), [&](const std::string& key) {
    return key.ends_with("running_mean") && tensors().at(replaced(key, "running_mean", "weight")).requires_grad();
  });
}

std::string state_dict_bytes(NamedTensors tensors) {
  for (const std::string& key : keys_of(tensors)) {  // PyTorch's batch norm expects a count, which it does not use.
    if (key.ends_with("running_mean"))
      tensors[replaced(key, "running_mean", "num_batches_tracked")] = tensors[key].new_zeros({}, at::kLong);
  }
  return safetensors_bytes({tensors, {{"format", "pt"}}});
}

NativeModel::Files NativeModel::files() const {
  if (parts_.write) return parts_.write(tensors());
  Files files;
  files["model.safetensors"] = state_dict_bytes(tensors());
  for (const auto& [name, config] : parts_.configs) {
    files[name] = config.dump(2, ' ', /*ensure_ascii=*/false, ParsedJson::error_handler_t::replace) + "\n";
  }
  return files;
}

}  // namespace unseen
