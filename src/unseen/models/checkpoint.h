#pragma once

#include <memory>
#include <optional>
#include <string>

#include "unseen/models/native_model.h"

namespace unseen {

namespace clip {
class Source;
}

/// How a model is to differ from its checkpoint.
struct Surgery {
  std::optional<LayerInfo> last_layer;  ///< All that follows it goes, the head included.
  Strings classes;                      ///< If given, a new head for these, with small random weights.
  uint64_t seed = 0;
  Strings named_classes;        ///< Those of the data, for a model that makes its head from names.
  bool leaves_encoder = false;  ///< All that serves only to classify goes.
};

/// What a config says of the outputs of the model's head.
HeadClasses read_classes(const Config& config, int64_t outputs);

/// The files of MODEL, found and understood.
class Checkpoint {
 public:
  /// `name` is a local folder, a file of weights or a Hugging Face id; or a network of point clouds, by its name.
  Checkpoint(std::string name, ModelOptions options, const ProgressSink& progress);

  /// Each model has weights of its own.
  std::unique_ptr<NativeModel> load(const Surgery& surgery = {}) const;

  /// Whether it has no weights yet, and so loads only with new classes or as an encoder, to be trained.
  bool is_untrained() const { return is_untrained_; }
  const Recipe& recipe() const { return recipe_; }

  /// Whether a config of the model's own library can describe the network up to that layer.
  bool can_cut(const LayerInfo& layer) const;
  /// What its models are to be called.
  void rename(std::string name) { name_ = std::move(name); }
  const std::string& library() const { return architecture_->library; }
  /// The MODEL that holds the weights: this one, or the CLIP that its prompts were learned with.
  const std::string& towers() const { return towers_; }
  /// Null unless it is CLIP, or what was learned on top of CLIP.
  const std::shared_ptr<clip::Source>& clip() const { return clip_; }

 private:
  /// What says which network the weights belong to.
  struct Description {
    std::shared_ptr<Repository> repository;  ///< Null if --arch gives only a name.
    Config config;
  };

  static Description read_description(const std::string& name, const ProgressSink& progress);
  Description describe(const ProgressSink& progress) const;
  Recipe read_recipe() const;
  Weights read_weights(const Surgery& surgery) const;
  void load_heads(const Weights& weights, const Surgery& surgery, NativeModel::Parts& parts) const;
  std::string saved_key(const std::string& key) const;

  std::string name_;
  std::string towers_;
  ModelOptions options_;
  bool is_bare_ = false;
  bool is_untrained_ = false;
  Description description_ = {nullptr, Config("", {})};
  const Architecture* architecture_ = nullptr;
  Recipe recipe_;
  std::vector<fs::path> files_;
  std::shared_ptr<clip::Source> clip_;
};

}  // namespace unseen
