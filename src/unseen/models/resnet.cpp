// ResNet: He et al. 2016, "Deep Residual Learning for Image Recognition", arXiv:1512.03385.
#include "unseen/core/format.h"
#include "unseen/models/architecture.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {

using ops::Activation;

struct ResNetShape {
  int64_t stem_width = 64;
  Indices depths;
  Indices widths;
  bool bottleneck = true;
  bool strides_first_stage = false;
  bool strides_first_conv = false;  ///< Of a bottleneck, as in the paper; most checkpoints stride its 3 x 3.
  Activation activation = Activation::relu;
};

/// A convolution and its batch norm, under the keys of `transformers`.
ops::Conv load_conv(const Weights& w, int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride = 1) {
  return {(w / "convolution").affine({outputs, inputs, kernel, kernel}, /*has_bias=*/false),
          {.stride = stride, .padding = kernel / 2},
          (w / "normalization").batch_norm(outputs)};
}

struct Block {
  Block(const Weights& w, const ResNetShape& shape, int64_t inputs, int64_t outputs, int64_t stride) {
    if (inputs != outputs || stride != 1) shortcut = load_conv(w / "shortcut", inputs, outputs, 1, stride);
    if (shape.bottleneck) {
      const int64_t narrow = outputs / 4;
      path.push_back(load_conv(w / "layer.0", inputs, narrow, 1, shape.strides_first_conv ? stride : 1));
      path.push_back(load_conv(w / "layer.1", narrow, narrow, 3, shape.strides_first_conv ? 1 : stride));
      path.push_back(load_conv(w / "layer.2", narrow, outputs, 1));
    } else {
      path.push_back(load_conv(w / "layer.0", inputs, outputs, 3, stride));
      path.push_back(load_conv(w / "layer.1", outputs, outputs, 3));
    }
  }

  /// The configured activation follows the sum; inside the block it is always ReLU. May write over `x`.
  at::Tensor operator()(const at::Tensor& x, Activation activation) const {
    at::Tensor y = x;
    for (const ops::Conv& conv : std::span(path).first(path.size() - 1)) y = conv(y, Activation::relu);
    return path.back()(y, activation, /*residual=*/shortcut ? (*shortcut)(x) : x);
  }

  std::vector<ops::Conv> path;
  std::optional<ops::Conv> shortcut;
};

class ResNet final : public Backbone {
 public:
  ResNet(const Weights& weights, const ResNetShape& shape, Size size)
      : activation_(shape.activation), stem_(load_conv(weights / "embedder.embedder", 3, shape.stem_width, 7, 2)) {
    int64_t cost = 0;
    const auto pass_through = [&](const ops::Conv& conv) {
      size = {conv.output_size(size.height), conv.output_size(size.width)};
      cost += size.height * size.width * conv.cost();
    };
    pass_through(stem_);
    size = {(size.height + 1) / 2, (size.width + 1) / 2};
    layers_.push_back({layer_name(0), "stem", Layout::map, shape.stem_width, cost});
    for (int64_t stage = 0; stage < std::ssize(shape.depths); ++stage) {
      for (int64_t i = 0; i < shape.depths[stage]; ++i) {
        const int64_t stride = i == 0 && (stage > 0 || shape.strides_first_stage) ? 2 : 1;
        const Block& block = blocks_.emplace_back(weights / "encoder.stages" / stage / "layers" / i, shape,
                                                  layers_.back().width, shape.widths[stage], stride);
        std::ranges::for_each(block.path, pass_through);
        if (block.shortcut) cost += size.height * size.width * block.shortcut->cost();
        LayerInfo layer = {layer_name(stage + 1), sformat("stage {}", stage + 1), Layout::map, shape.widths[stage],
                           cost};
        if (i + 1 < shape.depths[stage]) {
          layer.name += sformat(".block.{}", i + 1);
          layer.description += sformat(", block {}", i + 1);
          layer.is_inner = true;
        }
        layers_.push_back(layer);
      }
    }
    layers_.push_back({embedding_name, "mean of the last stage", Layout::vector, shape.widths.back(), cost});
  }

  std::vector<LayerInfo> layers() const override { return layers_; }

  at::Tensor forward(const at::Tensor& pixels, Taps& taps) const override {
    at::Tensor x = ops::max_pool(stem_(pixels, activation_));
    taps.offer(layers_.front().name, x);
    for (size_t i = 0; i < blocks_.size() && !taps.done(); ++i) {
      x = blocks_[i](x, activation_);
      taps.offer(layers_[i + 1].name, x);
    }
    return taps.done() ? at::Tensor() : ops::mean_positions(ops::as_positions(x));
  }

 private:
  Activation activation_;
  ops::Conv stem_;
  std::vector<Block> blocks_;
  std::vector<LayerInfo> layers_;
};

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  weights.rename(R"(^resnet\.)", "");
  weights.rename(R"(^classifier\.1\.)", "classifier.");
  const std::string layer_type = config.text("layer_type", "bottleneck");
  if (layer_type != "bottleneck" && layer_type != "basic") throw config.unsupported("layer_type");
  const ResNetShape shape = {.stem_width = config.count("embedding_size", 64),
                             .depths = config.counts("depths", {3, 4, 6, 3}),
                             .widths = config.counts("hidden_sizes", {256, 512, 1024, 2048}),
                             .bottleneck = layer_type == "bottleneck",
                             .strides_first_stage = config.get("downsample_in_first_stage", false),
                             .strides_first_conv = config.get("downsample_in_bottleneck", false),
                             .activation = config.activation("hidden_act", "relu")};
  if (shape.depths.size() != shape.widths.size()) throw config.unsupported("depths");
  return std::make_unique<ResNet>(weights, shape, input);
}

const std::map<std::string, ResNetShape>& timm_shapes() {
  const auto basic = [](Indices depths) {
    return ResNetShape{.depths = std::move(depths), .widths = {64, 128, 256, 512}, .bottleneck = false};
  };
  const auto deep = [](Indices depths) {
    return ResNetShape{.depths = std::move(depths), .widths = {256, 512, 1024, 2048}};
  };
  static const std::map<std::string, ResNetShape> shapes = {
      {"resnet18", basic({2, 2, 2, 2})},  {"resnet34", basic({3, 4, 6, 3})},  {"resnet26", deep({2, 2, 2, 2})},
      {"resnet50", deep({3, 4, 6, 3})},   {"resnet101", deep({3, 4, 23, 3})}, {"resnet152", deep({3, 8, 36, 3})},
      {"resnet200", deep({3, 24, 36, 3})}};
  return shapes;
}

std::unique_ptr<Backbone> load_timm(const Config& config, const Weights& weights, Size input) {
  if (config.has("model_args") && !config.raw("model_args").empty()) {
    throw config.unsupported("model_args", "use a checkpoint of the unmodified architecture");
  }
  if (config.text("global_pool", "avg") != "avg")
    throw config.unsupported("global_pool", "use a model with average pooling");
  weights.rename(R"(^fc\.)", "classifier.");
  weights.rename(R"(^conv1\.)", "embedder.embedder.convolution.");
  weights.rename(R"(^bn1\.)", "embedder.embedder.normalization.");
  weights.rename(R"(downsample\.0)", "shortcut.convolution");
  weights.rename(R"(downsample\.1)", "shortcut.normalization");
  for (int i = 0; i < 4; ++i) {  // timm counts from 1.
    weights.rename(sformat(R"(^layer{}\.)", i + 1), sformat("encoder.stages.{}.layers.", i));
    weights.rename(sformat(R"(\.conv{}\.)", i + 1), sformat(".layer.{}.convolution.", i));
    weights.rename(sformat(R"(\.bn{}\.)", i + 1), sformat(".layer.{}.normalization.", i));
  }
  return std::make_unique<ResNet>(weights, timm_shapes().at(config.text("architecture")), input);
}

}  // namespace

Architecture resnet() { return {"transformers", {"resnet"}, "ResNet", "ConvNext", "microsoft/resnet-50", load}; }

Architecture timm_resnet() {
  Strings types;
  for (const auto& [type, shape] : timm_shapes()) types.push_back(type);
  std::ranges::sort(types, natural_less);
  return {"timm", types, "ResNet", "", "timm/resnet18.a1_in1k", load_timm};
}

}  // namespace unseen
