#pragma once

#include "unseen/models/transformer.h"

/// CLIP (Radford et al. 2021, arXiv:2103.00020), as `transformers` and open_clip store it.
namespace unseen::clip {

struct TowerShape {
  int64_t width = 0;
  int64_t depth = 0;
  int64_t heads = 0;
  int64_t hidden = 0;
  double epsilon = 1e-5;
  ops::Activation activation = ops::Activation::quick_gelu;
};

/// What either library's config says.
struct Shape {
  explicit Shape(const Config& config);

  bool is_open_clip;
  int64_t joint = 0;  ///< The width of the space that images and sentences share.
  TowerShape image;
  TowerShape text;
  Size stored_input;
  Size patch;
  Indices stages;  ///< The depths of a ResNet; empty for a ViT.
  int64_t vocabulary = 0;
  int64_t longest_text = 0;
};

enum class Tower : uint8_t { image, text };

/// Leaves one tower's tensors, under the same names for both libraries.
void keep_tower(const Weights& weights, const Shape& shape, Tower tower);

TransformerBlock load_block(const Weights& block, const TowerShape& shape);

/// From a tower's width into the joint space, in fp32.
std::function<at::Tensor(const at::Tensor&)> load_projection(const Weights& weights, const Shape& shape, int64_t width);

}  // namespace unseen::clip
