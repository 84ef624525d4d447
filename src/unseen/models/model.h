#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "unseen/core/runtime.h"
#include "unseen/models/model_options.h"

#include "unseen/ops/product.h"

namespace unseen {

/// "layer.3", which is `hidden_states[3]` of the transformers model.
inline std::string layer_name(int64_t index) { return "layer." + std::to_string(index); }
/// What the head reads.
constexpr const char* embedding_name = "embedding";
constexpr const char* logits_name = "logits";
/// CLIP's embedding before it is scaled to unit length.
constexpr const char* projection_name = "projection";
/// A number that a network asks to have added to its loss, as PointNet does.
constexpr const char* penalty_name = "penalty";

enum class Layout : uint8_t {
  tokens,  ///< [batch, tokens, width]
  map,     ///< [batch, width, height, width of the map]
  vector   ///< [batch, width]
};

struct LayerInfo {
  std::string name;
  std::string description;
  Layout layout = Layout::vector;
  int64_t width = 0;
  int64_t cost = 0;            ///< Multiply-adds for one image, from the input up to here.
  int64_t special_tokens = 0;  ///< The class token and the registers, which come first and are no part of the image.
  bool is_inner = false;       ///< A block inside a stage; the stage's last block is the stage itself.
  bool is_minor = false;       ///< Kept only if the user names it.
};

/// The layers that a caller wants from one forward pass. A network offers each layer as it is computed, and stops when
/// none is left.
class Taps {
 public:
  /// Must not keep the tensor without cloning it: the network may write over it. If it changes the tensor in place, the
  /// network goes on from that.
  using Receiver = std::function<void(const at::Tensor&)>;

  void want(const std::string& name, Receiver receiver, bool reads_first_token_only = false) {
    waiting_.emplace(name, Tap{std::move(receiver), reads_first_token_only});
  }

  void offer(const std::string& name, const at::Tensor& value) {
    while (auto tap = waiting_.extract(name)) tap.mapped().receiver(value);
  }

  bool wants(const std::string& name) const { return waiting_.contains(name); }
  bool done() const { return waiting_.empty(); }

  /// Whether all that is left to serve is the first token of `layer`, and whatever is named in `derived`.
  bool needs_only_first_token(const std::string& layer, const Strings& derived) const {
    return std::ranges::all_of(waiting_, [&](const auto& tap) {
      return tap.first == layer ? tap.second.reads_first_token_only : contains(derived, tap.first);
    });
  }

 private:
  struct Tap {
    Receiver receiver;
    bool reads_first_token_only = false;
  };
  std::multimap<std::string, Tap> waiting_;
};

struct ModelInfo {
  std::string name;  ///< As the user gave it.
  std::string revision;
  std::string architecture;
  Recipe recipe;
  std::vector<LayerInfo> layers;  ///< Shallowest first, ending with the embedding if there is one.
  int64_t cost = 0;               ///< Multiply-adds for one image, up to the head.
  HeadClasses classes;            ///< One per logit. Empty if there is no usable head,
  std::string why_no_head;        ///< for this reason.
  std::string head_text;          ///< For a head that is made from the names of its classes, how.
  c10::Device device = c10::kCPU;
  /// The type that a network which we do not run computes in, such as "fp16". Only `--precision bf16` changes it.
  std::string own_precision;
  bool mixes_images = false;              ///< Its output for one image depends on the rest of the batch.
  std::vector<WatchedFile> mapped_files;  ///< That its weights are read from as it runs.

  /// Throws, naming the `option` that asked for it, if there is no such layer.
  const LayerInfo& layer(const std::string& wanted, const std::string& option) const;
  /// Throws if the data is of another kind than this model takes: clouds, images, or inputs of another shape.
  void require_fit(const Catalog& data) const;
  void require_unchanged() const { std::ranges::for_each(mapped_files, &WatchedFile::require_unchanged); }
};

/// Noise to try a network on, the same in every run: [images, channels, height, width].
at::Tensor noise_inputs(int64_t images, int64_t channels, Size size);

class Model {
 public:
  virtual ~Model() = default;

  virtual const ModelInfo& info() const = 0;
  /// `pixels` is a batch made by the recipe. May be called from several threads at once.
  virtual void forward(const at::Tensor& pixels, Taps& taps) const = 0;
  /// Changes with the weights and the network. If it is empty, the model's features are not cached.
  virtual std::string digest(const Runtime& /*runtime*/) const { return ""; }
  /// The linear layer that ends the network, on the CPU; undefined if none is known. A module may go on to alter its
  /// output, so check that it gives the logits.
  virtual ops::Affine head() const { return {}; }
  /// One number from a layer's output, by steps that autograd can follow.
  using Goal = std::function<at::Tensor(const at::Tensor&)>;
  /// The gradient of that number at the pixels.
  virtual at::Tensor gradient(const at::Tensor& pixels, const std::string& layer, const Goal& goal) const;
};

}  // namespace unseen
