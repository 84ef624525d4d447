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

/// One way in which a family of networks is stored.
struct Architecture {
  std::string library;  ///< "transformers" or "timm".
  Strings types;        ///< The values of `model_type` or `architecture` in config.json.
  std::string title;
  std::string processor;  ///< The transformers image processor that goes with it.
  std::string example;
  /// Builds the network for inputs of that size, and leaves the head, if there is one, under the key "classifier".
  std::unique_ptr<Backbone> (*load)(const Config&, const Weights&, Size input);
  std::string pooling = "avg";  ///< The `global_pool` that a timm config must have.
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

}  // namespace unseen
