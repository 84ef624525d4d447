#pragma once

#include <memory>
#include <string>
#include <vector>

#include "unseen/models/config.h"
#include "unseen/models/model.h"
#include "unseen/models/weights.h"

namespace unseen {

/// A native network without its head.
class Backbone {
 public:
  virtual ~Backbone() = default;

  /// Ends with the embedding.
  virtual std::vector<LayerInfo> layers() const = 0;
  /// Offers each layer before the embedding, and returns the embedding; or nothing, once the taps are done.
  virtual at::Tensor forward(const at::Tensor& pixels, Taps& taps) const = 0;
};

/// `layer.<layer>`, or `layer.<layer>.block.<block>` if that is not 0.
struct CutPoint {
  int64_t layer = 0;
  int64_t block = 0;
};

/// Where a library keeps the parts of a checkpoint that fine-tuning or cutting replaces.
struct Storage {
  std::string head = "classifier";
  std::string final_norm;        ///< Between the last layer and the embedding, if there is one.
  bool head_holds_norm = false;  ///< If so, a checkpoint without a head lacks the norm too.
};

/// The `library` of the networks that no other has a layout for, and the version of ours.
constexpr const char* own_library = "unseen";
constexpr int64_t own_format_version = 1;

/// One way in which a family of networks is stored.
struct Architecture {
  std::string library;  ///< "transformers", "timm", "open_clip" or `own_library`.
  Strings types;        ///< The values of `model_type` or `architecture` in config.json.
  std::string title;
  std::string processor;  ///< The transformers image processor that goes with it.
  std::string example;
  /// Builds the network for inputs of that size, and leaves the head, if there is one, under the key "classifier".
  /// Null for CLIP, which clip::Source loads.
  std::unique_ptr<Backbone> (*load)(const Config&, const Weights&, Size input);
  Storage storage;
  /// Edits a config so that its network ends at that point. False, or null, if no config can say so.
  bool (*cut)(ParsedJson& config, CutPoint point) = nullptr;
  std::string pooling = "avg";  ///< The `global_pool` that a timm config must have.
  Strings model_arguments;      ///< The `model_args` of a timm config that `load` honours.
  Recipe cloud_recipe;          ///< For a network of point clouds, whose config need give none.
};

const std::vector<Architecture>& architectures();

Architecture vit();
Architecture deit();
Architecture dinov2();
Architecture swin();
Architecture pvt();
Architecture cvt();
Architecture poolformer();
Architecture convnext();
Architecture resnet();
Architecture bit();
Architecture timm_vit();
Architecture timm_resnet();
Architecture timm_vgg();
Architecture timm_hrnet();
Architecture transformers_clip();
Architecture open_clip();
Architecture pointnet();
Architecture dgcnn();
Architecture rpc();

}  // namespace unseen
