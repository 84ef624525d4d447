#pragma once

#include "unseen/core/random.h"
#include "unseen/data/recipe.h"

namespace unseen::ood {

/// Gradient noise (Perlin 2002) from -1 to 1, as [height, width]. Each axis has 1, 2, 4, ... or `2^most_octave` cells,
/// and the whole is turned by up to a right angle either way.
at::Tensor perlin_noise(Size size, int64_t most_octave, Random& random);

}  // namespace unseen::ood
