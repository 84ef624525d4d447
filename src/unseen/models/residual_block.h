#pragma once

#include "unseen/core/format.h"
#include "unseen/models/weights.h"

/// The block of a ResNet, which other networks are built of too.
namespace unseen {

struct ResNetShape {
  Indices depths;
  Indices widths = {256, 512, 1024, 2048};
  bool bottleneck = true;
  int64_t widening = 1;  ///< Of the inside of a bottleneck.
  int64_t groups = 1;    ///< Of its 3 x 3 convolution.
  int64_t stem_width = 64;
  bool strides_first_stage = false;
  bool strides_first_conv = false;  ///< Of a bottleneck, as in the paper; most checkpoints stride its 3 x 3.
  ops::Activation activation = ops::Activation::relu;
};

/// Where a library keeps each convolution and its batch norm.
struct ResNetKeys {
  using Pair = std::array<const char*, 2>;
  Pair stem;
  Pair shortcut;
  std::array<Pair, 3> path;
  std::string (*stage)(int64_t);
};

inline constexpr ResNetKeys timm_keys = {{"conv1", "bn1"},
                                         {"downsample.0", "downsample.1"},
                                         {{{"conv1", "bn1"}, {"conv2", "bn2"}, {"conv3", "bn3"}}},
                                         [](int64_t stage) { return sformat("layer{}", stage + 1); }};

/// A square convolution that keeps the size of its map but for the stride, with its batch norm.
inline ops::Conv load_conv(const Weights& kernel, const Weights& norm, int64_t inputs, int64_t outputs, int64_t side,
                           int64_t stride = 1, int64_t groups = 1, bool has_bias = false) {
  return {kernel.affine({outputs, inputs / groups, side, side}, has_bias),
          {stride, /*padding=*/side / 2, groups},
          norm.batch_norm(outputs)};
}

inline ops::Conv load_conv(const Weights& w, const ResNetKeys::Pair& keys, int64_t inputs, int64_t outputs,
                           int64_t side, int64_t stride = 1, int64_t groups = 1) {
  return load_conv(w / keys[0], w / keys[1], inputs, outputs, side, stride, groups);
}

struct ResidualBlock {
  ResidualBlock(const Weights& w, const ResNetKeys& keys, const ResNetShape& shape, int64_t inputs, int64_t outputs,
                int64_t stride)
      : activation(shape.activation) {
    if (inputs != outputs || stride != 1) shortcut = load_conv(w, keys.shortcut, inputs, outputs, 1, stride);
    if (shape.bottleneck) {
      const int64_t inside = outputs / 4 * shape.widening;
      path = {load_conv(w, keys.path[0], inputs, inside, 1, shape.strides_first_conv ? stride : 1),
              load_conv(w, keys.path[1], inside, inside, 3, shape.strides_first_conv ? 1 : stride, shape.groups),
              load_conv(w, keys.path[2], inside, outputs, 1)};
    } else {
      path = {load_conv(w, keys.path[0], inputs, outputs, 3, stride), load_conv(w, keys.path[1], outputs, outputs, 3)};
    }
  }

  /// May write over `x`.
  at::Tensor operator()(const at::Tensor& x) const {
    at::Tensor y = x;
    for (const ops::Conv& conv : std::span(path).first(path.size() - 1)) y = conv(y, ops::Activation::relu);
    return path.back()(y, activation, /*residual=*/shortcut ? (*shortcut)(x) : x);
  }

  ops::Activation activation;  ///< After the sum; inside the block it is always ReLU.
  std::vector<ops::Conv> path;
  std::optional<ops::Conv> shortcut;
};

}  // namespace unseen
