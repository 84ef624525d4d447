#pragma once

#include "unseen/models/clip/layout.h"

namespace unseen::clip {

/// A ViT or a ResNet, which ends in the joint space. Its embedding is of unit length if `normalises`.
std::unique_ptr<Backbone> load_image_tower(const Weights& weights, const Shape& shape, Size input, bool normalises);

}  // namespace unseen::clip
