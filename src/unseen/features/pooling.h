#pragma once

#include <string>

#include "unseen/core/options.h"
#include "unseen/models/model.h"

namespace unseen {

/// Which layers a pass keeps, and how each becomes one vector per image.
struct PoolOptions {
  std::string pool = "auto";
  bool blocks = false;

  void describe(Fields& fields);
};

/// One layer and its pooling.
class PooledLayer {
 public:
  /// Throws if the layer cannot be pooled in that way.
  PooledLayer(LayerInfo layer, const std::string& pool);

  const LayerInfo& info() const { return layer_; }
  const std::string& pool() const { return pool_; }
  /// "class token", "mean of the patches"; empty for a layer that is a vector already.
  std::string method() const;
  /// Asks for the layer, and has its pooled vectors written to `pooled` as fp32 [batch, width].
  void tap(Taps& taps, at::Tensor& pooled) const;

 private:
  LayerInfo layer_;
  std::string pool_;
  bool takes_first_;
};

std::vector<PooledLayer> pooled_layers(const ModelInfo& model, const PoolOptions& options);

}  // namespace unseen
