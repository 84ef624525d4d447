#pragma once

#include <map>
#include <memory>
#include <string>

#include "unseen/formats/safetensors.h"
#include "unseen/models/repository.h"
#include "unseen/ops/conv.h"
#include "unseen/ops/linear.h"
#include "unseen/ops/norm.h"

namespace unseen {

/// A checkpoint's file of weights, or its shards; safetensors if it has them. `prefix` starts their usual names.
std::vector<fs::path> weight_files(Repository& repository, const std::string& prefix = "");

/// A checkpoint's tensors, seen from one scope: `weights / "encoder" / "layer" / 3`. Building a layer loads it and
/// checks its shape, and what was handed out is recorded, so that nothing is left random and nothing is left over.
class Weights {
 public:
  /// Reads safetensors or `torch.save` files, and strips the prefixes that training wrappers add to keys.
  /// `described_by` names, for messages, what says which tensors there should be.
  Weights(const std::vector<fs::path>& files, const std::string& state_key, std::string described_by);
  /// For a network that is to be trained from scratch: each tensor is drawn when it is asked for, as PyTorch draws it.
  explicit Weights(uint64_t seed);
  bool is_new() const { return shared_->seed.has_value(); }

  Weights operator/(const std::string& name) const;
  Weights operator/(int64_t index) const { return *this / std::to_string(index); }

  /// Rewrites every key by a regular expression.
  void rename(const std::string& pattern, const std::string& replacement) const;
  /// Drops the keys that the network is known not to need.
  void ignore(const std::string& pattern) const;

  /// The keys as they are now are those that `taken` will give, however they are renamed for loading.
  void keep_names() const;
  /// Gives a tensor of that shape another name and shape, for good.
  void convert(const std::string& name, at::IntArrayRef shape, const std::string& new_name,
               at::IntArrayRef new_shape) const;
  /// This scope's weight and bias are to be new, in whatever shape is asked for: a norm starts as the identity, and a
  /// linear layer small and random.
  void start_fresh(uint64_t seed) const;

  bool has(const std::string& name) const;
  /// The length of a tensor's first axis.
  int64_t rows(const std::string& name) const;
  /// In fp32, whatever it was stored as.
  at::Tensor get(const std::string& name, at::IntArrayRef shape) const;

  ops::Affine affine(at::IntArrayRef weight_shape, bool has_bias = true) const;
  ops::Linear linear(int64_t inputs, int64_t outputs, bool has_bias = true) const;
  ops::LayerNorm layer_norm(int64_t width, double epsilon = 1e-5) const;
  ops::GroupNorm group_norm(int64_t channels, int64_t groups) const;
  ops::BatchNorm batch_norm(int64_t channels) const;

  /// Throws if the checkpoint holds tensors that nobody asked for: its config then describes another network.
  void require_all_used() const;
  /// The tensors that were handed out.
  NamedTensors taken() const;

 private:
  struct Stored {
    at::Tensor tensor;
    std::string key;  ///< As the file spells it.
    fs::path file;
    std::string kept_name;
    uint64_t seed = 0;  ///< For a fresh tensor, which is undefined until it is asked for.
    bool used = false;
  };
  struct Shared {
    fs::path file;
    std::string described_by;
    std::map<std::string, Stored> tensors;
    std::optional<uint64_t> seed;
  };

  std::string same_source() const;
  Stored& find(const std::string& name) const;

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::string scope_;
};

}  // namespace unseen
