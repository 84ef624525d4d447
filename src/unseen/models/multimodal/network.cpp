#include "unseen/models/multimodal/network.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding_bag.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include "unseen/core/format.h"
#include "unseen/models/pyramid.h"
#include "unseen/models/stages.h"
#include "unseen/ops/pool.h"

namespace unseen::multimodal {
namespace {

int64_t channels_of(const NativeModel& backbone) {
  const ModelInfo& info = backbone.info();
  const c10::NoGradGuard inference;
  const Maps maps = pyramid(backbone, noise_inputs(1, 3, info.recipe.input).contiguous(at::MemoryFormat::ChannelsLast));
  // Layers past the last map would be saved without having been trained.
  const auto last = std::ranges::find_if(info.layers.rbegin(), info.layers.rend(),
                                         [](const LayerInfo& layer) { return layer.layout != Layout::vector; });
  if (maps.empty() || last->cost != info.cost)
    throw Error(info.name, sformat("a {} does not end in a map", info.architecture),
                "give --encoder an HRNet, a ResNet or another network of stages");
  int64_t channels = 0;
  for (const at::Tensor& map : maps) channels += map.size(1);
  return channels;
}

at::Tensor unit_length(const at::Tensor& x) { return ops::unit_rows(x.to(at::kFloat)); }

at::Tensor enlarged(const at::Tensor& map, int64_t side) {
  return map.size(2) == side ? map : at::upsample_bilinear2d(map, {side, side}, /*align_corners=*/false);
}

/// What `enlarged` would give at those cells: [batch * cells, channels].
at::Tensor sampled(const at::Tensor& map, const at::Tensor& cells, int64_t side) {
  const int64_t own = map.size(2);
  const int64_t taps = own == side ? 1 : 2;
  Indices places;
  std::vector<float> weights;
  const auto tap = [&](int64_t cell, int64_t number) {
    const double place = std::max((cell + 0.5) * own / side - 0.5, 0.0);
    const auto first = static_cast<int64_t>(place);
    return std::pair(std::min(first + number, own - 1), number == 0 ? 1 + first - place : place - first);
  };
  for (int64_t number = 0; const int64_t cell : elements<int64_t>(cells)) {
    const int64_t image = number++ / cells.size(1);
    for (int64_t i = 0; i < taps * taps; ++i) {
      const auto [row, down] = tap(cell / side, i / taps);
      const auto [column, across] = tap(cell % side, i % taps);
      places.push_back((image * own + row) * own + column);
      weights.push_back(static_cast<float>(down * across));
    }
  }
  const at::Tensor table = ops::as_grid(map).to(at::kFloat).flatten(0, 2);
  const at::Tensor starts = at::arange(0, std::ssize(places), taps * taps, table.options().dtype(at::kLong));
  return std::get<0>(at::embedding_bag(table, to_tensor(places).to(map.device()), starts, /*scale_grad_by_freq=*/false,
                                       /*mode=*/0, /*sparse=*/false, to_tensor(weights).to(map.device())));
}

}  // namespace

ImageEncoder::ImageEncoder(std::unique_ptr<NativeModel> backbone, const Weights& own)
    : backbone_(std::move(backbone)),
      channels_(channels_of(*backbone_)),
      global_((own / "global").affine({feature_width, channels_})),
      dense_((own / "dense").linear(channels_, feature_width)) {}

Maps ImageEncoder::operator()(const at::Tensor& pixels) const { return pyramid(*backbone_, pixels); }

at::Tensor ImageEncoder::embedding(const Maps& maps) const {
  Maps means = maps;
  for (at::Tensor& map : means) map = mean_of_map(map);
  return unit_length(at::linear(at::cat(means, 1), global_.weight, global_.bias));
}

at::Tensor ImageEncoder::features(const Maps& maps) const {
  Maps grids = maps;
  for (at::Tensor& map : grids) map = ops::as_grid(enlarged(map.to(at::kFloat), side()));
  return unit_length(dense_(at::cat(grids, 3)));
}

at::Tensor ImageEncoder::features_at(const Maps& maps, const at::Tensor& cells) const {
  Maps rows = maps;
  for (at::Tensor& map : rows) map = sampled(map, cells.contiguous(), side());
  return unit_length(dense_(at::cat(rows, 1))).unflatten(0, cells.sizes());
}

Network::Network(std::span<const Checkpoint> checkpoints, int64_t parts, uint64_t seed, c10::Device device)
    : own_(seed),
      graph_(own_ / "graph", feature_width),
      graph_head_((own_ / "graph.global").affine({feature_width, feature_width})),
      hidden_((own_ / "parser.hidden").affine({feature_width, feature_width, 1, 1}, /*has_bias=*/false), {},
              (own_ / "parser.norm").batch_norm(feature_width)),
      classifier_((own_ / "parser.classifier").affine({parts, feature_width, 1, 1}), {}) {
  for (const Kind image : images) {
    encoders_.emplace_back(
        checkpoints[image].load({.seed = derive_seed(seed, kind_names[image]), .leaves_encoder = true}),
        own_ / kind_names[image]);
    encoders_.back().backbone().copy_to(device);
  }
  move_tensors(own_.taken(), device);
}

std::pair<at::Tensor, at::Tensor> Network::encode(const at::Tensor& joints) const {
  const at::Tensor features = graph_(graph_inputs(joints).to(device()));
  return {unit_length(at::linear(features.mean(1), graph_head_.weight, graph_head_.bias)), unit_length(features)};
}

at::Tensor Network::parse(const at::Tensor& features) const {
  return enlarged(classifier_(hidden_(ops::as_map(features), ops::Activation::relu)).to(at::kFloat), input_side());
}

NamedTensors Network::make_trainable(const std::string& frozen_layer) {
  NamedTensors all = own_.taken();
  for (const auto& [name, tensor] : all) tensor.requires_grad_(name.find("running_") == std::string::npos);
  for (const Kind image : images) {
    NativeModel& backbone = encoders_[image].backbone();
    backbone.make_trainable(frozen_layer);
    for (const auto& [name, tensor] : backbone.tensors())
      all[sformat("{}.backbone.{}", kind_names[image], name)] = tensor;
  }
  return all;
}

}  // namespace unseen::multimodal
