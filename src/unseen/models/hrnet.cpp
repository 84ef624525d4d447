// HRNet: Wang et al. 2020, arXiv:1908.07919. Its stages run branches at up to four resolutions. A stage's layer is
// their channels side by side, at the finest of those.
#include <ATen/ops/cat.h>
#include <ATen/ops/upsample_nearest2d.h>

#include "unseen/models/pyramid.h"
#include "unseen/models/residual_block.h"
#include "unseen/models/stages.h"

namespace unseen {
namespace {
namespace hrnet_parts {

constexpr ops::Activation relu = ops::Activation::relu;
using Maps = std::vector<at::Tensor>;

struct HrNetShape {
  int64_t width = 18;  ///< Of the finest branch; each further one is twice as wide.
  Indices modules = {1, 4, 3};
  int64_t blocks = 4;  ///< In each branch of a module.
  int64_t first_blocks = 4;
  int64_t first_width = 256;
};

const std::map<std::string, HrNetShape>& shapes() {
  static const std::map<std::string, HrNetShape> known = [] {
    std::map<std::string, HrNetShape> all = {{"hrnet_w18_small", {16, {1, 1, 1}, 2, 1, 128}},
                                             {"hrnet_w18_small_v2", {18, {1, 3, 2}, 2, 2}}};
    for (const int64_t width : {18, 30, 32, 40, 44, 48, 64}) all[sformat("hrnet_w{}", width)] = {width};
    return all;
  }();
  return known;
}

ops::Conv conv_in(const Weights& w, int64_t inputs, int64_t outputs, int64_t side, int64_t stride = 1) {
  return load_conv(w / 0, w / 1, inputs, outputs, side, stride, /*groups=*/1, w.has("0.bias"));
}

at::Tensor enlarged(const at::Tensor& map, const at::Tensor& like) {
  return map.size(2) == like.size(2) ? map : at::upsample_nearest2d(map, {like.size(2), like.size(3)});
}

at::Tensor side_by_side(Maps branches) {
  for (at::Tensor& branch : branches) branch = enlarged(branch, branches.front());
  return at::cat(branches, 1).contiguous(at::MemoryFormat::ChannelsLast);
}

/// The reverse, as copies.
Maps branches_of(const at::Tensor& map, int64_t width) {
  Maps branches;
  for (int64_t step = 1; (step - 1) * width < map.size(1); step *= 2) {
    branches.push_back(map.narrow(1, (step - 1) * width, step * width)
                           .slice(2, 0, {}, step)
                           .slice(3, 0, {}, step)
                           .clone(at::MemoryFormat::ChannelsLast));
  }
  return branches;
}

/// Runs each branch's blocks, and then adds every branch to every other.
struct Module {
  Module(const Weights& w, const HrNetShape& shape, int64_t count) : blocks(count), paths(count * count) {
    for (int64_t to = 0; to < count; ++to) {
      const int64_t width = shape.width << to;
      for (int64_t i = 0; i < shape.blocks; ++i)
        blocks[to].emplace_back(w / "branches" / to / i, timm_keys, ResNetShape{.bottleneck = false}, width, width, 1);
      for (int64_t from = 0; from < count; ++from) {
        const Weights own = w / "fuse_layers" / to / from;
        const int64_t inputs = shape.width << from;
        std::vector<ops::Conv>& path = paths[to * count + from];
        if (from > to) path.push_back(conv_in(own, inputs, width, 1));
        for (int64_t i = 0; from + i < to; ++i)
          path.push_back(conv_in(own / i, inputs, from + i + 1 < to ? inputs : width, 3, 2));
      }
    }
  }

  Maps operator()(Maps branches) const {
    for (size_t i = 0; i < branches.size(); ++i) {
      for (const ResidualBlock& block : blocks[i]) branches[i] = block(branches[i]);
    }
    Maps sums;
    for (auto path = paths.begin(); const at::Tensor& own : branches) {
      at::Tensor sum;
      for (at::Tensor x : branches) {
        for (const ops::Conv& conv : *path) x = conv(x, &conv == &path->back() ? ops::Activation::none : relu);
        sum = sum.defined() ? sum + enlarged(x, own) : x;
        ++path;
      }
      sums.push_back(sum.relu_());
    }
    return sums;
  }

  std::vector<std::vector<ResidualBlock>> blocks;
  std::vector<std::vector<ops::Conv>> paths;
};

/// Adds a coarser branch, and runs its modules.
struct Stage {
  Stage(const Weights& w, const HrNetShape& shape, int64_t count)
      : halve(conv_in(w / sformat("transition{}", count - 1) / (count - 1) / 0,
                      count == 2 ? shape.first_width : shape.width << (count - 2), shape.width << (count - 1), 3, 2)) {
    if (count == 2) narrow = conv_in(w / "transition1" / 0, shape.first_width, shape.width, 3);
    for (int64_t i = 0; i < shape.modules[count - 2]; ++i)
      modules.emplace_back(w / sformat("stage{}", count) / i, shape, count);
  }

  Maps operator()(Maps branches) const {
    branches.push_back(halve(branches.back(), relu));
    if (narrow) branches.front() = (*narrow)(branches.front(), relu);
    for (const Module& module : modules) branches = module(std::move(branches));
    return branches;
  }

  ops::Conv halve;
  std::optional<ops::Conv> narrow;
  std::vector<Module> modules;
};

/// Its chain of layers, with a short cut to the last branches that never puts them side by side.
class HrNet final : public Backbone {
 public:
  HrNet(std::unique_ptr<Backbone> chain, std::vector<Stage> stages)
      : chain_(std::move(chain)), stages_(std::move(stages)) {}

  std::vector<LayerInfo> layers() const override { return chain_->layers(); }

  at::Tensor forward(const at::Tensor& pixels, Taps& taps) const override {
    if (!taps.wants(branch_name(0))) return chain_->forward(pixels, taps);
    Maps branches;
    Taps first;
    first.want(layer_name(1), [&](const at::Tensor& x) { branches.push_back(x); });
    chain_->forward(pixels, first);
    for (const Stage& stage : stages_) branches = stage(std::move(branches));
    for (int64_t i = 0; i < branch_count; ++i) taps.offer(branch_name(i), branches[i]);
    return {};
  }

 private:
  std::unique_ptr<Backbone> chain_;
  std::vector<Stage> stages_;
};

/// Widens each branch, and adds it to the halved sum of the finer ones.
void add_head(const Weights& w, const HrNetShape& shape, Stages& net) {
  std::vector<ResidualBlock> widen;
  std::vector<ops::Conv> halve;
  for (int64_t i = 0; i < 4; ++i) {
    widen.emplace_back(w / "incre_modules" / i / 0, timm_keys, ResNetShape(), shape.width << i, 128 << i, 1);
    if (i > 0) halve.push_back(conv_in(w / "downsamp_modules" / (i - 1), 64 << i, 128 << i, 3, 2));
  }
  net.add([widen, halve, last = conv_in(w / "final_layer", 1024, 2048, 1), width = shape.width](const at::Tensor& x) {
    const Maps branches = branches_of(x, width);
    at::Tensor sum = widen[0](branches[0]);
    for (size_t i = 1; i < branches.size(); ++i) sum = widen[i](branches[i]) + halve[i - 1](sum, relu);
    return last(sum, relu);
  });
  net.end_layer("the merged branches");
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  if (input.height % 32 != 0 || input.width % 32 != 0)
    throw Error("--size", "HRNet's branches fit together only at a multiple of 32", "give, say, 224");
  const HrNetShape& shape = shapes().at(config.text("architecture"));
  Stages net;
  const auto add_halving = [&](const ResNetKeys::Pair& keys, int64_t inputs) {
    net.add([conv = load_conv(weights, keys, inputs, 64, 3, 2)](const at::Tensor& x) { return conv(x, relu); });
  };
  add_halving({"conv1", "bn1"}, 3);
  add_halving({"conv2", "bn2"}, 64);
  net.end_layer("stem");
  for (int64_t i = 0; i < shape.first_blocks; ++i)
    net.add_block(
        ResidualBlock(weights / "layer1" / i, timm_keys, {}, i == 0 ? 64 : shape.first_width, shape.first_width, 1));
  net.end_stage();
  std::vector<Stage> stages;
  for (int64_t count = 2; count <= branch_count; ++count) {
    net.add([stage = stages.emplace_back(weights, shape, count), count, width = shape.width](const at::Tensor& x) {
      return side_by_side(stage(count == 2 ? Maps{x} : branches_of(x, width)));
    });
    net.end_stage();
  }
  const Config arguments = config.section("model_args");
  const std::string head = arguments.text("head", "classification");
  if (head.empty()) {
    weights.ignore(R"(^(incre_modules|downsamp_modules|final_layer)\.)");
  } else if (head == "classification") {
    add_head(weights, shape, net);
  } else {
    throw arguments.unsupported("head");
  }
  return std::make_unique<HrNet>(
      net.finish(mean_of_map, head.empty() ? "mean of the branches" : "mean of the merged branches", input),
      std::move(stages));
}

}  // namespace hrnet_parts
}  // namespace

Architecture timm_hrnet() {
  using namespace hrnet_parts;
  return {.library = "timm",
          .types = keys_of(shapes()),
          .title = "HRNet",
          .example = "timm/hrnet_w18.ms_aug_in1k",
          .load = load,
          .model_arguments = {"head"}};
}

}  // namespace unseen
