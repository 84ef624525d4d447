#pragma once

#include <string>
#include <vector>

#include "unseen/features/pooling.h"
#include "unseen/ops/precision.h"

namespace unseen {

/// How a network's products are computed.
struct Arithmetic {
  ops::Precision precision = ops::Precision::fp32;
  ops::Parts int8;  ///< The parts of the network that take int8 instead.

  std::string name() const { return int8.any() ? "int8" : ops::name_of(precision); }
  std::string key() const { return ops::name_of(precision) + int8.to_string(); }
};

/// A model and the vectors that are wanted from it.
struct Extractor {
  const Model* model = nullptr;
  std::vector<PooledLayer> outputs;

  /// One [batch, width] tensor per output, on the CPU.
  std::vector<at::Tensor> operator()(const at::Tensor& pixels, const Arithmetic& arithmetic) const;
};

/// Adds, after the wanted outputs, those that other commands are likely to want and that the network computes anyway.
/// Other pooling may make it round otherwise, so that gets no company.
Extractor with_usual_outputs(Extractor extract);

}  // namespace unseen
