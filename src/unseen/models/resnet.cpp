// ResNet: He et al. 2016, arXiv:1512.03385. Wide: Zagoruyko and Komodakis 2016. ResNeXt: Xie et al. 2017.
#include "unseen/core/format.h"
#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {

using ops::Activation;

struct ResNetShape {
  Indices depths;
  Indices widths = {256, 512, 1024, 2048};
  bool bottleneck = true;
  int64_t widening = 1;  ///< Of the inside of a bottleneck.
  int64_t groups = 1;    ///< Of its 3 x 3 convolution.
  int64_t stem_width = 64;
  bool strides_first_stage = false;
  bool strides_first_conv = false;  ///< Of a bottleneck, as in the paper; most checkpoints stride its 3 x 3.
  Activation activation = Activation::relu;
};

/// Where a library keeps each convolution and its batch norm.
struct Keys {
  using Pair = std::array<const char*, 2>;
  Pair stem;
  Pair shortcut;
  std::array<Pair, 3> path;
  std::string (*stage)(int64_t);
};

constexpr Keys transformers_keys = {{"embedder.embedder.convolution", "embedder.embedder.normalization"},
                                    {"shortcut.convolution", "shortcut.normalization"},
                                    {{{"layer.0.convolution", "layer.0.normalization"},
                                      {"layer.1.convolution", "layer.1.normalization"},
                                      {"layer.2.convolution", "layer.2.normalization"}}},
                                    [](int64_t stage) { return sformat("encoder.stages.{}.layers", stage); }};

constexpr Keys timm_keys = {{"conv1", "bn1"},
                            {"downsample.0", "downsample.1"},
                            {{{"conv1", "bn1"}, {"conv2", "bn2"}, {"conv3", "bn3"}}},
                            [](int64_t stage) { return sformat("layer{}", stage + 1); }};

ops::Conv load_conv(const Weights& w, const Keys::Pair& keys, int64_t inputs, int64_t outputs, int64_t kernel,
                    int64_t stride = 1, int64_t groups = 1) {
  return {(w / keys[0]).affine({outputs, inputs / groups, kernel, kernel}, /*has_bias=*/false),
          {stride, /*padding=*/kernel / 2, groups},
          (w / keys[1]).batch_norm(outputs)};
}

struct Block {
  Block(const Weights& w, const Keys& keys, const ResNetShape& shape, int64_t inputs, int64_t outputs, int64_t stride)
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
    for (const ops::Conv& conv : std::span(path).first(path.size() - 1)) y = conv(y, Activation::relu);
    return path.back()(y, activation, /*residual=*/shortcut ? (*shortcut)(x) : x);
  }

  Activation activation;  ///< After the sum; inside the block it is always ReLU.
  std::vector<ops::Conv> path;
  std::optional<ops::Conv> shortcut;
};

std::unique_ptr<Backbone> build(const Weights& weights, const Keys& keys, const ResNetShape& shape, Size input) {
  Stages net;
  net.add([stem = load_conv(weights, keys.stem, 3, shape.stem_width, 7, 2),
           activation = shape.activation](const at::Tensor& x) { return ops::max_pool(stem(x, activation), 3, 1); });
  net.end_layer("stem");
  int64_t width = shape.stem_width;
  for (int64_t stage = 0; stage < std::ssize(shape.depths); ++stage) {
    for (int64_t i = 0; i < shape.depths[stage]; ++i) {
      const int64_t stride = i == 0 && (stage > 0 || shape.strides_first_stage) ? 2 : 1;
      net.add_block(Block(weights / keys.stage(stage) / i, keys, shape, width, shape.widths[stage], stride));
      width = shape.widths[stage];
    }
    net.end_stage();
  }
  return net.finish(mean_of_map, "mean of the last stage", input);
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  const std::string layer_type = config.text("layer_type", "bottleneck");
  if (layer_type != "bottleneck" && layer_type != "basic") throw config.unsupported("layer_type");
  const Indices depths = config.counts("depths", {3, 4, 6, 3});
  return build(weights, transformers_keys,
               {.depths = depths,
                .widths = config.counts("hidden_sizes", ResNetShape().widths, depths.size()),
                .bottleneck = layer_type == "bottleneck",
                .stem_width = config.count("embedding_size", 64),
                .strides_first_stage = config.get("downsample_in_first_stage", false),
                .strides_first_conv = config.get("downsample_in_bottleneck", false),
                .activation = config.activation("hidden_act", "relu")},
               input);
}

const std::map<std::string, ResNetShape>& timm_shapes() {
  static const std::map<std::string, ResNetShape> shapes = {
      {"resnet18", {.depths = {2, 2, 2, 2}, .widths = {64, 128, 256, 512}, .bottleneck = false}},
      {"resnet34", {.depths = {3, 4, 6, 3}, .widths = {64, 128, 256, 512}, .bottleneck = false}},
      {"resnet26", {.depths = {2, 2, 2, 2}}},
      {"resnet50", {.depths = {3, 4, 6, 3}}},
      {"resnet101", {.depths = {3, 4, 23, 3}}},
      {"resnet152", {.depths = {3, 8, 36, 3}}},
      {"resnet200", {.depths = {3, 24, 36, 3}}},
      {"wide_resnet50_2", {.depths = {3, 4, 6, 3}, .widening = 2}},
      {"wide_resnet101_2", {.depths = {3, 4, 23, 3}, .widening = 2}},
      {"resnext50_32x4d", {.depths = {3, 4, 6, 3}, .widening = 2, .groups = 32}},
      {"resnext101_32x8d", {.depths = {3, 4, 23, 3}, .widening = 4, .groups = 32}}};
  return shapes;
}

std::unique_ptr<Backbone> load_timm(const Config& config, const Weights& weights, Size input) {
  return build(weights, timm_keys, timm_shapes().at(config.text("architecture")), input);
}

}  // namespace

Architecture resnet() {
  return {"transformers",           {"resnet"},          "ResNet", "ConvNext", "microsoft/resnet-50", load,
          {.head = "classifier.1"}, cut_residual_network};
}

Architecture timm_resnet() {
  return {"timm", keys_of(timm_shapes()), "ResNet", "", "timm/resnet18.a1_in1k", load_timm, {.head = "fc"}};
}

}  // namespace unseen
