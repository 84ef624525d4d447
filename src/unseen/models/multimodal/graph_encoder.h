#pragma once

#include "unseen/models/weights.h"

namespace unseen::multimodal {

/// SemGCN (Zhao et al. 2019, arXiv:1904.03345) on the bones of data/frames/keypoints.h.
class GraphEncoder {
 public:
  /// The weights are to be new.
  GraphEncoder(const Weights& weights, int64_t width);

  /// [batch, joints, 2] to [batch, joints, width].
  at::Tensor operator()(const at::Tensor& points) const;

 private:
  struct Layer {
    at::Tensor weight;  ///< For a joint itself, and then for its neighbours: [2 * outputs, inputs].
    at::Tensor bias;
    at::Tensor scores;  ///< Of each edge, by row.
    std::optional<ops::BatchNorm> norm;
  };

  std::vector<Layer> layers_;
  at::Tensor is_edge_;  ///< [joints, joints]; a joint has one to itself.
};

}  // namespace unseen::multimodal
