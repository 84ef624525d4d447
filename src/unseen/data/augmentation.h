#pragma once

#include "unseen/core/random.h"
#include "unseen/core/text.h"
#include "unseen/data/recipe.h"

namespace unseen {

/// "none", "crop", "wide-crop", "shift", "flip", "rotate" and "jitter".
Strings augmentation_names();

/// A random view of an image, in place of `recipe.frame`. `names` say which changes to make; their order is fixed.
at::Tensor augment(const at::Tensor& pixels, const Strings& names, const Recipe& recipe, Random random);

}  // namespace unseen
