#pragma once

#include "unseen/core/random.h"
#include "unseen/core/text.h"
#include "unseen/data/recipe.h"

namespace unseen {

inline const Strings picture_augmentations = {"none", "crop", "wide-crop", "shift", "flip", "rotate", "jitter"};
/// Those, and the ones for point clouds.
Strings augmentation_names();
/// For a run that names none.
inline Strings usual_augmentations(const Recipe& recipe) { return {recipe.takes_clouds() ? "scale" : "crop"}; }
/// Throws for one that would have no effect. Unless the loss `may_mix`, it has one label for each sample.
void require_augmentations(const Strings& names, const Recipe& recipe, bool may_mix);

/// A random view of an image, in place of `recipe.frame`. `names` say which changes to make; their order is fixed.
at::Tensor augment(const at::Tensor& pixels, const Strings& names, const Recipe& recipe, Random random);

}  // namespace unseen
