// VGG: Simonyan and Zisserman 2015, arXiv:1409.1556. Layers are timm's features: each stage before its pooling, and
// then the last one after it.
#include <ATen/ops/adaptive_avg_pool2d.h>

#include "unseen/models/stages.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {
namespace vgg_parts {

using ops::Activation;

const std::map<std::string, Indices>& depths() {
  static const std::map<std::string, Indices> known = {
      {"vgg11", {1, 1, 2, 2, 2}}, {"vgg13", {2, 2, 2, 2, 2}}, {"vgg16", {2, 2, 3, 3, 3}}, {"vgg19", {2, 2, 4, 4, 4}}};
  return known;
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  const std::string type = config.text("architecture");
  const bool has_norm = type.ends_with("_bn");
  Stages net;
  int64_t width = 3;
  int64_t key = 0;  // Convolutions, norms, activations and poolings are numbered together.
  for (int64_t stage = 0; const int64_t depth : depths().at(replaced(type, "_bn", ""))) {
    const int64_t outputs = std::min(64 << stage++, 512);
    for (int64_t i = 0; i < depth; ++i, width = outputs, key += has_norm ? 3 : 2) {
      const ops::Conv conv(
          (weights / "features" / key).affine({outputs, width, 3, 3}), {.padding = 1},
          has_norm ? std::optional((weights / "features" / (key + 1)).batch_norm(outputs)) : std::nullopt);
      net.add_block([conv](const at::Tensor& x) { return conv(x, Activation::relu); });
    }
    net.end_stage();
    net.add([](const at::Tensor& x) { return ops::max_pool(x, 2, 0); });
    ++key;
  }
  net.end_layer("the last pooling");

  static constexpr int64_t hidden = 4096;
  static constexpr int64_t side = 7;
  // Up to this size torchvision's layout is timm's under other names, and timm's is the one that can be saved.
  if (weights.has("classifier.0.weight") && std::max(input.height, input.width) / 32 <= side) {
    weights.convert("classifier.0.weight", {hidden, width * side * side}, "pre_logits.fc1.weight",
                    {hidden, width, side, side});
    weights.convert("classifier.3.weight", {hidden, hidden}, "pre_logits.fc2.weight", {hidden, hidden, 1, 1});
    weights.convert("classifier.0.bias", hidden, "pre_logits.fc1.bias", hidden);
    weights.convert("classifier.3.bias", hidden, "pre_logits.fc2.bias", hidden);
  }
  if (weights.has("classifier.0.weight")) {  // torchvision pools a larger map first.
    net.add([first = (weights / "classifier.0").linear(width * side * side, hidden),
             second = (weights / "classifier.3").linear(hidden, hidden)](const at::Tensor& x) {
      const at::Tensor flat = at::adaptive_avg_pool2d(x, {side, side}).flatten(1);
      return second(first(flat, Activation::relu), Activation::relu).view({-1, hidden, 1, 1});
    });
  } else {  // timm slides the same layers over a larger map.
    net.add([first = ops::Conv((weights / "pre_logits.fc1").affine({hidden, width, side, side}), {}),
             second = ops::Conv((weights / "pre_logits.fc2").affine({hidden, hidden, 1, 1}), {})](const at::Tensor& x) {
      const at::Tensor large_enough =
          at::adaptive_avg_pool2d(x, {std::max(x.size(2), side), std::max(x.size(3), side)});
      return second(first(large_enough, Activation::relu), Activation::relu);
    });
  }
  return net.finish(mean_of_map, "after the two wide layers", input);
}

}  // namespace vgg_parts
}  // namespace

Architecture timm_vgg() {
  using namespace vgg_parts;
  Strings types;
  for (const std::string& type : keys_of(depths())) types.insert(types.end(), {type, type + "_bn"});
  return {"timm", types, "VGG", "", "timm/vgg16.tv_in1k", load, {.head = "head.fc"}};
}

}  // namespace unseen
