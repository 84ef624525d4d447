// Swin: Liu et al. 2021, "Hierarchical Vision Transformer using Shifted Windows", arXiv:2103.14030.
#include <ATen/ops/constant_pad_nd.h>

#include "unseen/core/format.h"
#include "unseen/models/blocks.h"
#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/models/watched.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {
namespace swin_parts {

using ops::kernels::rounded_up;

/// Pads a map to whole steps, on its right and at its bottom.
at::Tensor padded(const at::Tensor& map, Size step) {
  const Size extra = {rounded_up(map.size(2), step.height) - map.size(2),
                      rounded_up(map.size(3), step.width) - map.size(3)};
  return extra == Size() ? map : at::constant_pad_nd(map, {0, extra.width, 0, extra.height});
}

/// Padding, the cyclic shift and the cut into windows only reorder tokens, so each way is one gather.
struct Windows {
  Windows(Size grid, int64_t side, int64_t shift) : area(side * side) {
    const Size whole = {rounded_up(grid.height, side), rounded_up(grid.width, side)};
    has_padding = whole != grid;
    Indices sources;
    Indices places(grid.area());
    Indices regions;  // Tokens that the shift has wrapped around must not attend to their new neighbours.
    Indices offsets;
    for (int64_t place = 0; place < whole.area(); ++place) {
      const auto [window, inside] = std::div(place, area);
      const int64_t row = window / (whole.width / side) * side + inside / side + shift;
      const int64_t column = window % (whole.width / side) * side + inside % side + shift;
      const bool is_padding = row % whole.height >= grid.height || column % whole.width >= grid.width;
      sources.push_back(is_padding ? grid.area() : row % whole.height * grid.width + column % whole.width);
      if (!is_padding) places[sources.back()] = place;
      regions.push_back(row / whole.height * 2 + column / whole.width);
      if (window == 0) offsets.push_back(inside / side * (2 * side - 1) + inside % side);
    }
    gather = to_tensor(sources);
    scatter = to_tensor(places);
    relative = (to_tensor(offsets).unsqueeze(1) - to_tensor(offsets) + offsets.back()).flatten();
    const at::Tensor region = to_tensor(regions).view({-1, 1, area, 1}).slice(0, 0, shift > 0 ? whole.area() : 1);
    mask = region.ne(region.transpose(2, 3)).to(at::kFloat) * -100;
  }

  int64_t area;
  bool has_padding;
  at::Tensor gather;    ///< For each place in a window, its token; or one past the last, for padding.
  at::Tensor scatter;   ///< For each token, its place.
  at::Tensor relative;  ///< For each pair of places in a window, their row in the table of biases.
  at::Tensor mask;      ///< [windows or 1, 1, area, area]
};

Stages::Step load_attention(const Config& config, const Weights& w, const Windows& windows, int64_t width,
                            int64_t heads, double drop_rate) {
  const int64_t offsets = 2 * config.count("window_size", 7) - 1;
  const at::Tensor table = w.get("attention.self.relative_position_bias_table", {offsets * offsets, heads});
  return
      [norm = (w / "layernorm_before").layer_norm(width, config.get("layer_norm_eps", 1e-5)),
       qkv = load_joined(w / "attention.self", {"query", "key", "value"}, width, width, config.get("qkv_bias", true)),
       project = (w / "attention.output.dense").linear(width, width).dropped_at(drop_rate),
       biases = ops::Packed<std::array<at::Tensor, 3>>({table}), table, windows, heads](const at::Tensor& x) {
        const auto [bias, gather, scatter] = biases.get([&] {
          const at::Tensor by_head =
              table.index_select(0, windows.relative.to(x.device())).t().unflatten(1, {windows.area, windows.area});
          return std::array{(windows.mask.to(x.device()) + by_head).contiguous(), windows.gather.to(x.device()),
                            windows.scatter.to(x.device())};
        });
        const at::Tensor normed = watched(norm(x));
        const at::Tensor tokens = windows.has_padding ? at::constant_pad_nd(normed, {0, 0, 0, 1}) : normed;
        const auto parts = qkv(tokens.index_select(1, gather).view({-1, windows.area, x.size(2)})).chunk(3, -1);
        const at::Tensor mixed = ops::attention(parts[0], parts[1], parts[2], {.heads = heads, .bias = bias});
        return project(mixed.reshape({x.size(0), -1, x.size(2)}).index_select(1, scatter),
                       /*residual=*/x);
      };
}

/// Each 2 x 2 patch of tokens becomes one of twice the width.
Stages::Step load_merging(const Weights& w, int64_t width, int64_t height) {
  return [norm = (w / "norm").layer_norm(4 * width),
          reduce = (w / "reduction").linear(4 * width, 2 * width, /*has_bias=*/false), height](const at::Tensor& x) {
    const at::Tensor grid = ops::as_grid(padded(ops::as_map(x, height), {2, 2}));
    const at::Tensor patches = grid.unflatten(2, {-1, 2}).unflatten(1, {-1, 2});  // [batch, down, y, across, x, width]
    return reduce(norm(patches.permute({0, 1, 3, 4, 2, 5}).flatten(3).flatten(1, 2)));
  };
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  rename_attention(weights, "self");
  rename_feed_forward(weights);
  weights.rename(R"(relative_position_bias\.)", "self.");
  weights.ignore(R"(^decoder\.|(mask_token|relative_position_index)$)");

  const Indices depths = config.per_stage("depths", 1, {2, 2, 6, 2});  // A cut leaves the last stage empty.
  const Indices heads = config.counts("num_heads", {3, 6, 12, 24}, depths.size());
  const Size patch = config.size("patch_size", {4, 4});
  const int64_t side = config.count("window_size", 7);
  const double epsilon = config.get("layer_norm_eps", 1e-5);
  if (patch.height != patch.width) throw config.unsupported("patch_size", "use square patches");
  int64_t width = config.count("embed_dim", 96);
  Size grid = Size{rounded_up(input.height, patch.height), rounded_up(input.width, patch.width)} / patch;

  Stages net;
  net.set_layout(Layout::tokens);
  const Weights embeddings = weights / "embeddings";
  net.add([conv = ops::Conv((embeddings / "patch_embeddings.projection").affine({width, 3, patch.height, patch.width}),
                            {patch.width}),
           norm = (embeddings / "norm").layer_norm(width),
           patch](const at::Tensor& x) { return norm(ops::as_positions(conv(padded(x, patch)))); });
  if (config.get("use_absolute_embeddings", false)) {
    net.add([positions = embeddings.get("position_embeddings", {1, grid.area(), width})](const at::Tensor& x) {
      return x + positions;
    });
  }
  net.end_layer("patch embedding");
  DropRates drop_rates(config, depths, /*usual=*/0.1);
  for (int64_t stage = 0; stage < std::ssize(depths); ++stage) {
    const int64_t shorter = std::min(grid.height, grid.width);
    if (shorter < side && depths[stage] > 0)
      throw config.unsupported("window_size",
                               sformat("stage {} is only {} tokens across; use larger inputs", stage + 1, shorter));
    const Weights w = weights / "encoder.layers" / stage;
    for (int64_t i = 0; i < depths[stage]; ++i) {
      const Windows windows(grid, side, i % 2 == 1 && shorter > side ? side / 2 : 0);
      net.add(load_attention(config, w / "blocks" / i, windows, width, heads[stage], drop_rates.next()));
      net.add_block(load_feed_forward(w / "blocks" / i, width, scaled(width, config.get("mlp_ratio", 4.0)), epsilon,
                                      config.activation("hidden_act", "gelu")));
    }
    if (stage + 1 < std::ssize(depths)) {
      net.add(load_merging(w / "downsample", width, grid.height));
      grid = {(grid.height + 1) / 2, (grid.width + 1) / 2};
      width *= 2;
    }
    if (depths[stage] == 0 && stage + 1 == std::ssize(depths)) break;
    net.end_stage();
  }
  const ops::LayerNorm norm = (weights / "layernorm").layer_norm(width, epsilon);
  return net.finish([norm](const at::Tensor& x) { return ops::mean_positions(norm(x)); }, "after the final norm",
                    input);
}

bool cut(ParsedJson& config, CutPoint point) {
  // A stage's layer comes after its merging, which only a stage that is followed by another has.
  const bool keeps_next = point.block == 0 && point.layer < std::ssize(config.value("depths", Indices()));
  if (!keep_stages(config, point.layer + (keeps_next ? 1 : 0), point.block, {"depths", "num_heads"}, "num_layers"))
    return false;
  if (keeps_next) config["depths"].back() = 0;
  config.erase("hidden_size");
  return point.layer > 0;
}

}  // namespace swin_parts
}  // namespace

Architecture swin() {
  using namespace swin_parts;
  return {"transformers",
          {"swin"},
          "Swin",
          "ViT",
          "microsoft/swin-tiny-patch4-window7-224",
          load,
          {.final_norm = "layernorm"},
          cut};
}

}  // namespace unseen
