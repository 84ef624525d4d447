#pragma once

#include "unseen/commands/shift/comparison.h"

namespace unseen::shift {

/// Whether most of its images are named for a shape and a texture.
bool is_cue_conflict(const Catalog& data);

/// Whether a model goes by the shape or the texture, where they disagree (Geirhos et al. 2019, arXiv:1811.12231).
class ShapeBias {
 public:
  /// Throws if the judge lacks one of the 16 classes.
  ShapeBias(const SharedData& stimuli, Judge judge);

  /// Those whose shape and texture differ.
  const SharedData& conflicts() const { return conflicts_; }
  void add(const Features& features, Result& result) const;

 private:
  Judge judge_;
  SharedData conflicts_;
  at::Tensor averages_;  ///< [outputs, classes]: takes probabilities to their mean in each class.
  int64_t agreeing_ = 0;
};

}  // namespace unseen::shift
