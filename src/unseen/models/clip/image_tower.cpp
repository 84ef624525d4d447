#include "unseen/models/clip/image_tower.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/models/residual_block.h"
#include "unseen/models/stages.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/pool.h"

namespace unseen::clip {
namespace {

using ops::Activation;

class Projected final : public Backbone {
 public:
  Projected(std::unique_ptr<Backbone> tower, Stages::Step project, int64_t width, bool normalises)
      : tower_(std::move(tower)), project_(std::move(project)), width_(width), normalises_(normalises) {}

  std::vector<LayerInfo> layers() const override {
    std::vector<LayerInfo> all = tower_->layers();
    const int64_t cost = all.back().cost;
    all.back() = {
        .name = projection_name, .description = "in the joint space", .width = width_, .cost = cost, .is_minor = true};
    all.push_back({embedding_name, normalises_ ? "in the joint space, at length 1" : "in the joint space",
                   Layout::vector, width_, cost});
    return all;
  }

  at::Tensor forward(const at::Tensor& pixels, Taps& taps) const override {
    const at::Tensor pooled = tower_->forward(pixels, taps);
    if (taps.done()) return {};
    const at::Tensor projected = project_(pooled);
    taps.offer(projection_name, projected);
    return normalises_ ? ops::unit_rows(projected) : projected;
  }

 private:
  std::unique_ptr<Backbone> tower_;
  Stages::Step project_;
  int64_t width_;
  bool normalises_;
};

/// A bottleneck that shrinks its map by averaging, not by a stride.
struct Block {
  Block(const Weights& w, int64_t inputs, int64_t inside, bool halves)
      : halves(halves),
        reduce(load_conv(w / "conv1", w / "bn1", inputs, inside, 1)),
        mix(load_conv(w / "conv2", w / "bn2", inside, inside, 3)),
        expand(load_conv(w / "conv3", w / "bn3", inside, 4 * inside, 1)) {
    if (halves || inputs != 4 * inside)
      shortcut = load_conv(w / "downsample.0", w / "downsample.1", inputs, 4 * inside, 1);
  }

  /// May write over `x`.
  at::Tensor operator()(const at::Tensor& x) const {
    const auto pooled = [&](const at::Tensor& map) { return halves ? at::avg_pool2d(map, 2) : map; };
    const at::Tensor y = pooled(mix(reduce(x, Activation::relu), Activation::relu));
    return expand(y, Activation::relu, /*residual=*/shortcut ? (*shortcut)(pooled(x)) : x);
  }

  bool halves;
  ops::Conv reduce;
  ops::Conv mix;
  ops::Conv expand;
  std::optional<ops::Conv> shortcut;
};

/// The mean of the map is the one query.
struct AttentionPool {
  at::Tensor operator()(const at::Tensor& map) const {
    const at::Tensor cells = ops::as_positions(map).to(at::kFloat);
    const at::Tensor x = at::cat({cells.mean(1, /*keepdim=*/true), cells}, 1) + positions;
    const std::vector<at::Tensor> parts = keys_and_values(x).chunk(2, -1);
    return project(ops::attention(query(x.narrow(1, 0, 1).contiguous()), parts[0], parts[1], {heads})).squeeze(1);
  }

  int64_t heads;
  at::Tensor positions;
  ops::Linear query;
  ops::Linear keys_and_values;
  ops::Linear project;
};

std::unique_ptr<Backbone> load_resnet(const Weights& w, const Shape& shape, Size input) {
  const int64_t stem = shape.image.width / 32;
  Stages net;
  int64_t width = 3;
  for (int i = 1; const int64_t outputs : {stem / 2, stem / 2, stem}) {
    net.add([conv = load_conv(w / sformat("conv{}", i), w / sformat("bn{}", i), width, outputs, 3, i == 1 ? 2 : 1)](
                const at::Tensor& x) { return conv(x, Activation::relu); });
    width = outputs;
    ++i;
  }
  net.add([](const at::Tensor& x) { return at::avg_pool2d(x, 2); });
  net.end_layer("stem");
  for (int64_t stage = 0; stage < std::ssize(shape.stages); ++stage) {
    for (int64_t i = 0; i < shape.stages[stage]; ++i) {
      net.add_block(Block(w / sformat("layer{}", stage + 1) / i, width, stem << stage, /*halves=*/i == 0 && stage > 0));
      width = 4 * stem << stage;
    }
    net.end_stage();
  }
  const Weights pool = w / "attnpool";
  return net.finish(
      AttentionPool{shape.image.heads, pool.get("positional_embedding", {1 + (input / Size{32, 32}).area(), width}),
                    (pool / "q_proj").linear(width, width),
                    load_joined(pool, {"k_proj", "v_proj"}, width, width, /*has_bias=*/true),
                    (pool / "c_proj").linear(width, shape.joint)},
      "", input);
}

}  // namespace

std::unique_ptr<Backbone> load_image_tower(const Weights& weights, const Shape& shape, Size input, bool normalises) {
  if (!shape.stages.empty())
    return std::make_unique<Projected>(load_resnet(weights, shape, input), std::identity(), shape.joint, normalises);
  const TowerShape& tower = shape.image;
  const TransformerShape vit = {.width = tower.width,
                                .depth = tower.depth,
                                .heads = tower.heads,
                                .attention_width = tower.width,
                                .patch = shape.patch,
                                .grid = input / shape.patch,
                                .stored_grid = shape.stored_input / shape.patch,
                                .epsilon = tower.epsilon,
                                .is_clip = true};
  if (vit.grid.area() == 0)
    throw Error("--size", "the input is smaller than one patch", "give the checkpoint's own size");
  return std::make_unique<Projected>(
      std::make_unique<VisionTransformer>(weights, vit, [&](const Weights& block) { return load_block(block, tower); }),
      load_projection(weights, shape, tower.width), shape.joint, normalises);
}

}  // namespace unseen::clip
