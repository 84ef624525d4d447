#pragma once

#include "unseen/core/runtime.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// The greedy k-centre (Gonzalez 1985): `count` rows of `x`, each the farthest from those before it. The first is the
/// farthest from the origin, around which the rows must be centred. There are fewer if all the rest repeat those.
Indices coreset(const at::Tensor& x, int64_t count, const Runtime& runtime);

}  // namespace unseen
