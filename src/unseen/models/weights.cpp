#include "unseen/models/weights.h"

#include <numbers>
#include <regex>
#include <set>

#include "unseen/core/format.h"
#include "unseen/core/random.h"
#include "unseen/formats/torch_file.h"
#include "unseen/models/config.h"

namespace unseen {
namespace {

/// A matrix is uniform within `reach`.
at::Tensor fresh_tensor(at::IntArrayRef shape, const std::string& name, double reach, uint64_t seed) {
  if (shape.size() == 1) return at::empty(shape, at::kFloat).fill_(name == "bias" || name == "running_mean" ? 0 : 1);
  Random random(seed, "weights");
  return generated(shape, [&] { return reach * (2 * random.uniform() - 1); });
}

}  // namespace

std::vector<fs::path> weight_files(Repository& repository, const std::string& prefix) {
  for (const std::string& name : {prefix + "model.safetensors", prefix + "pytorch_model.bin"}) {
    if (const auto single = repository.find(name)) return {*single};
    const auto index = repository.find(name + ".index.json");
    if (!index) continue;
    const Config config(*index);
    std::set<std::string> shards;
    for (const auto& [key, shard] : config.get("weight_map", std::map<std::string, std::string>()))
      shards.insert(shard);
    std::vector<fs::path> files;
    for (const std::string& shard : shards) {
      if (contains(shard, '/') || shard.starts_with('.')) throw config.unsupported("weight_map");
      const auto file = repository.find(shard);
      if (!file) throw repository.missing(shard, sformat("copy every shard that {}.index.json lists", name));
      files.push_back(*file);
    }
    if (!files.empty()) return files;
  }
  throw repository.missing(sformat("{0}model.safetensors or {0}pytorch_model.bin", prefix),
                           "if its weights have another name, give that file as MODEL, and this as --arch");
}

Weights::Weights(const std::vector<fs::path>& files, const std::string& state_key, std::string described_by) {
  shared_->file = files.size() == 1 ? files.front() : files.front().parent_path();
  shared_->described_by = std::move(described_by);
  for (const fs::path& file : files) {
    const bool is_safetensors = folded(file.extension().string()) == ".safetensors";
    if (is_safetensors && !state_key.empty())
      throw Error(file, "a safetensors file holds one state dict", "leave --state-key out");
    for (const auto& [key, tensor] :
         is_safetensors ? read_safetensors(file).tensors : read_torch_file(file, state_key)) {
      if (key.size() > 1000) throw Error(file, "a tensor's name is over 1,000 characters long", "download it again");
      shared_->tensors[key] = {tensor, key, file};
    }
  }
  rename(R"(^((module|_orig_mod|timm_model|model)\.)+)", "");
  ignore(R"(num_batches_tracked$|^(criterion|loss|loss_fn)\.)");
  // A training wrapper may hold the network under any name. Some networks have nothing outside their own "encoder".
  for (auto& tensors = shared_->tensors; !tensors.empty();) {
    const std::string& first = tensors.begin()->first;
    const std::string prefix = first.substr(0, first.find('.') + 1);
    if (prefix.empty() || prefix == "encoder." || !tensors.rbegin()->first.starts_with(prefix)) break;
    rename(R"(^[^.]*\.)", "");
  }
}

Weights::Weights(uint64_t seed) { shared_->seed = seed; }

Weights Weights::operator/(const std::string& name) const {
  Weights inner = *this;
  inner.scope_ += name + ".";
  return inner;
}

void Weights::rename(const std::string& pattern, const std::string& replacement) const {
  const std::regex expression(pattern);
  std::map<std::string, Stored> renamed;
  for (const auto& [key, stored] : shared_->tensors) {
    const auto [twin, is_new] = renamed.emplace(std::regex_replace(key, expression, replacement), stored);
    if (!is_new) {
      throw Error(stored.file, sformat("'{}' and '{}' are two tensors for one place", twin->second.key, stored.key),
                  "save a single model in it");
    }
  }
  shared_->tensors = std::move(renamed);
}

void Weights::ignore(const std::string& pattern) const {
  const std::regex expression(pattern);
  std::erase_if(shared_->tensors, [&](const auto& entry) { return std::regex_search(entry.first, expression); });
}

void Weights::keep_names() const {
  for (auto& [key, stored] : shared_->tensors) stored.kept_name = key;
}

void Weights::convert(const std::string& name, at::IntArrayRef shape, const std::string& new_name,
                      at::IntArrayRef new_shape) const {
  const at::Tensor tensor = get(name, shape).view(new_shape).detach();
  Stored stored = shared_->tensors.extract(scope_ + name).mapped();
  shared_->tensors[scope_ + new_name] = {tensor, std::move(stored.key), std::move(stored.file), scope_ + new_name};
}

void Weights::start_fresh(uint64_t seed) const {
  for (const std::string& key : {scope_ + "weight", scope_ + "bias"})
    shared_->tensors[key] = {{}, key, shared_->file, key, seed};
}

bool Weights::has(const std::string& name) const { return shared_->tensors.contains(scope_ + name); }

std::string Weights::same_source() const {
  return sformat("check that {} describes the network that these weights were saved from", shared_->described_by);
}

Weights::Stored& Weights::find(const std::string& name) const {
  if (has(name)) return shared_->tensors.at(scope_ + name);
  Strings spare;
  for (const auto& [key, stored] : shared_->tensors) {
    if (!stored.used && key.ends_with(scope_ + name)) spare.push_back(sformat("'{}'", stored.key));
  }
  throw Error(shared_->file, sformat("it has no tensor '{}{}', which {} implies", scope_, name, shared_->described_by),
              spare.empty() ? same_source() : sformat("save it without the prefix seen in {}", listed(spare, 2)));
}

int64_t Weights::rows(const std::string& name) const {
  const at::Tensor& tensor = find(name).tensor;
  return tensor.dim() > 0 ? tensor.size(0) : 1;
}

at::Tensor Weights::get(const std::string& name, at::IntArrayRef shape) const {
  if (const std::optional<uint64_t> seed = shared_->seed; seed && !has(name)) {
    const std::string key = scope_ + name;
    const double reach = 1 / std::sqrt(c10::multiply_integers(shape.slice(1)));
    shared_->tensors[key] = {fresh_tensor(shape, name, reach, derive_seed(*seed, key)), key, {}, key};
  }
  Stored& stored = find(name);
  constexpr double head_reach =
      0.02 * std::numbers::sqrt3;  // Gives the deviation that transformers starts a head with.
  if (!stored.tensor.defined()) stored.tensor = fresh_tensor(shape, name, head_reach, stored.seed);
  const auto fault = [&](const std::string& cause, const std::string& remedy) {
    return Error(stored.file, sformat("'{}' {}", stored.key, cause), remedy);
  };
  if (stored.tensor.sizes() != shape) {
    throw fault(c10::str("has shape ", stored.tensor.sizes(), " but ", shared_->described_by, " implies ", shape),
                same_source());
  }
  if (!stored.tensor.is_floating_point())
    throw fault("is stored as integers", "use the checkpoint before quantisation");
  stored.tensor = stored.tensor.to(at::kFloat).contiguous();
  // Checked here because a fused ReLU can turn NaN into 0, which would hide it from the check on the features.
  if (!all_finite(stored.tensor))
    throw fault("holds NaN or infinity", "use a checkpoint from before training diverged");
  stored.used = true;
  return stored.tensor;
}

ops::Affine Weights::affine(at::IntArrayRef weight_shape, bool has_bias) const {
  return {get("weight", weight_shape), has_bias ? get("bias", weight_shape[0]) : at::Tensor()};
}

ops::Linear Weights::linear(int64_t inputs, int64_t outputs, bool has_bias) const {
  return ops::Linear({affine({outputs, inputs}, has_bias)});
}

ops::GroupNorm Weights::group_norm(int64_t channels, int64_t groups) const {
  return {get("weight", channels), get("bias", channels), groups};
}

ops::LayerNorm Weights::layer_norm(int64_t width, double epsilon) const {
  return {get("weight", width), get("bias", width), epsilon};
}

ops::BatchNorm Weights::batch_norm(int64_t channels) const {
  return {get("weight", channels), get("bias", channels), get("running_mean", channels), get("running_var", channels)};
}

NamedTensors Weights::taken() const {
  NamedTensors tensors;
  for (const auto& [key, stored] : shared_->tensors) {
    if (stored.used) tensors[stored.kept_name] = stored.tensor;
  }
  return tensors;
}

void Weights::require_all_used() const {
  Strings unused;
  for (const auto& [key, stored] : shared_->tensors) {
    if (!stored.used) unused.push_back(stored.key);
  }
  if (unused.empty()) return;
  throw Error(
      shared_->file,
      sformat("it holds tensors that the network of {} has no place for: {}", shared_->described_by, listed(unused, 4)),
      same_source());
}

}  // namespace unseen
