#pragma once

#include <string>

#include "unseen/core/options.h"
#include "unseen/models/model.h"

namespace unseen {

/// Which layers a pass keeps, and how each becomes one vector per image.
struct PoolOptions {
  std::string pool = "auto";
  bool blocks = false;
  Strings layers;  ///< If given, these and no others.

  void describe(Fields& fields);
  /// Also offers `layers`.
  void describe_with_names(Fields& fields);
};

/// One layer and its pooling.
class PooledLayer {
 public:
  /// Throws if the layer cannot be pooled in that way. Beside the ways of `--pool` there are "style" and "gram", which
  /// give statistics of each channel under the names `<layer>:style` and `<layer>:gram`.
  PooledLayer(LayerInfo layer, const std::string& pool);

  /// With the name and the width of the pooled vectors.
  const LayerInfo& info() const { return layer_; }
  /// The model's name for the layer.
  const std::string& source() const { return source_; }
  const std::string& pool() const { return pool_; }
  /// "class token", "mean of the patches"; empty for a layer that is a vector already.
  std::string method() const;
  /// The same for two outputs of a model only if their vectors are.
  std::string key() const { return layer_.name + ": " + method(); }
  /// From the layer's output to [batch, width].
  at::Tensor operator()(const at::Tensor& output) const;
  /// Asks for the layer, and has its pooled vectors written to `pooled` as fp32 [batch, width] on that device.
  void tap(Taps& taps, at::Tensor& pooled, c10::Device device) const;

 private:
  LayerInfo layer_;
  std::string source_;
  std::string pool_;
  bool takes_first_;
};

/// A map's or a sequence's output as [batch, positions, width], without its special tokens.
at::Tensor positions_of(const at::Tensor& output, const LayerInfo& layer);

std::vector<PooledLayer> pooled_layers(const ModelInfo& model, const PoolOptions& options);

/// The outputs of a head, which the model must have.
PooledLayer logits_of(const ModelInfo& model);

}  // namespace unseen
