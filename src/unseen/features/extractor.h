#pragma once

#include <vector>

#include "unseen/features/pooling.h"
#include "unseen/ops/precision.h"

namespace unseen {

/// A model and the vectors that are wanted from it.
struct Extractor {
  const Model* model = nullptr;
  std::vector<PooledLayer> outputs;

  /// One [batch, width] tensor per output.
  std::vector<at::Tensor> operator()(const at::Tensor& pixels, ops::Precision precision) const {
    std::vector<at::Tensor> vectors(outputs.size());
    Taps taps;
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].tap(taps, vectors[i]);
    const ops::PrecisionScope scope(precision);
    model->forward(pixels, taps);
    return vectors;
  }
};

}  // namespace unseen
