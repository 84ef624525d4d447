#pragma once

#include "unseen/commands/ood/parts.h"
#include "unseen/detectors/detector.h"

namespace unseen::ood {

/// Enlarges a detector's scores by position to the network's input, and blurs them with a Gaussian of 4 pixels.
class HeatMaps {
 public:
  /// `grids` is [images, down, across].
  HeatMaps(at::Tensor grids, const Recipe& recipe, const Setting& setting);

  /// [height, width]
  at::Tensor operator()(int64_t image) const { return down_.mm(grids_[image]).mm(across_.t()); }
  const at::Tensor& grids() const { return grids_; }
  /// The network's input beside its map, which is red at the score `reference` and yellow well above it.
  at::Tensor picture(const Examples& set, int64_t image, double reference) const;

 private:
  at::Tensor grids_;
  Recipe recipe_;
  at::Tensor down_;  ///< Both steps are linear and separable, so one matrix for each axis does them.
  at::Tensor across_;
};

/// Pictures of some of a set's images, with their maps if there are any.
Gallery gallery_of(const Examples& set, const Indices& places, const std::vector<double>& scores,
                   const std::optional<double>& threshold, const std::optional<HeatMaps>& maps, const Runtime& runtime);

}  // namespace unseen::ood
