// ResNet: He et al. 2016, arXiv:1512.03385. Wide: Zagoruyko and Komodakis 2016. ResNeXt: Xie et al. 2017.
#include "unseen/core/format.h"
#include "unseen/models/cutting.h"
#include "unseen/models/residual_block.h"
#include "unseen/models/stages.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {
namespace resnet_parts {

constexpr ResNetKeys transformers_keys = {{"embedder.embedder.convolution", "embedder.embedder.normalization"},
                                          {"shortcut.convolution", "shortcut.normalization"},
                                          {{{"layer.0.convolution", "layer.0.normalization"},
                                            {"layer.1.convolution", "layer.1.normalization"},
                                            {"layer.2.convolution", "layer.2.normalization"}}},
                                          [](int64_t stage) { return sformat("encoder.stages.{}.layers", stage); }};

std::unique_ptr<Backbone> build(const Weights& weights, const ResNetKeys& keys, const ResNetShape& shape, Size input) {
  Stages net;
  net.add([stem = load_conv(weights, keys.stem, 3, shape.stem_width, 7, 2),
           activation = shape.activation](const at::Tensor& x) { return ops::max_pool(stem(x, activation), 3, 1); });
  net.end_layer("stem");
  int64_t width = shape.stem_width;
  for (int64_t stage = 0; stage < std::ssize(shape.depths); ++stage) {
    for (int64_t i = 0; i < shape.depths[stage]; ++i) {
      const int64_t stride = i == 0 && (stage > 0 || shape.strides_first_stage) ? 2 : 1;
      net.add_block(ResidualBlock(weights / keys.stage(stage) / i, keys, shape, width, shape.widths[stage], stride));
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

}  // namespace resnet_parts
}  // namespace

Architecture resnet() {
  using namespace resnet_parts;
  return {"transformers",           {"resnet"},          "ResNet", "ConvNext", "microsoft/resnet-50", load,
          {.head = "classifier.1"}, cut_residual_network};
}

Architecture timm_resnet() {
  using namespace resnet_parts;
  return {"timm", keys_of(timm_shapes()), "ResNet", "", "timm/resnet18.a1_in1k", load_timm, {.head = "fc"}};
}

}  // namespace unseen
