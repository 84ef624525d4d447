#pragma once

#include <string>
#include <vector>

#include "unseen/core/json.h"
#include "unseen/data/catalog.h"
#include "unseen/formats/safetensors.h"
#include "unseen/metrics/labels.h"

namespace unseen {

struct LayerFeatures {
  std::string name;
  std::string description;
  Json compute;       ///< The share of the whole network's arithmetic that it takes to get here; null if not known.
  at::Tensor values;  ///< [rows, width] in fp32, in memory or in a mapped file.
};

/// One pass of a model over a data set: a pooled vector per row and layer.
struct Features {
  Catalog catalog;  ///< Of the rows that are here; the others are in `skipped`.
  std::vector<LayerFeatures> layers;
  at::Tensor logits;             ///< Undefined if the model has no head.
  Json origin = Json::object();  ///< The model, preprocessing, pooling and precision that made them.

  int64_t cached = 0;         ///< Rows that came from the cache.
  std::string cache_trouble;  ///< A sentence on why new rows were not kept there, if they were not.

  /// Of each layer.
  std::vector<at::Tensor> values() const;
  /// What a features file holds: the layers, the logits, the labels and the groups.
  NamedTensors tensors() const;
  /// Drops the embedding where it is no further step in depth. Beside layers that are pooled in another way, it would
  /// pass a change of pooling off as one; and a convolutional network's head reads its last stage as it is.
  void drop_redundant_embedding();
};

inline Labels labels_of(const Catalog& catalog) { return Labels(catalog.labels, catalog.groups); }

struct NonFiniteFeatures : Error {
  using Error::Error;
};

/// Throws that if a value is NaN or infinite, naming the layer and the first such row. `names` are those of the rows.
void require_finite(const at::Tensor& values, const std::string& layer, const Strings& names);

/// Writes the format that docs/formats.md describes.
void save_features(const Features& features, const fs::path& path);
/// Throws unless `save_features` could write there without replacing a file that it did not write.
void require_features_target(const fs::path& path);
/// Whether `save_features` wrote that file.
bool holds_our_features(const Safetensors& file);
/// From such a file, which is at `path`.
Features load_features(const Safetensors& file, const fs::path& path);

}  // namespace unseen
