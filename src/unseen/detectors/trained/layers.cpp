#include "unseen/detectors/trained/layers.h"

#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/pixel_shuffle.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include "unseen/core/format.h"
#include "unseen/ops/conv.h"

namespace unseen::ood {
namespace {

ops::BatchNorm norm_of(const State& state, const std::string& name) {
  return {state.at(name + ".weight"), state.at(name + ".bias"), state.at(name + ".mean"), state.at(name + ".variance")};
}

int64_t cell_side(int64_t positions, int64_t pixels) { return (pixels + positions - 1) / positions; }

}  // namespace

at::Tensor learned(const at::Tensor& start) { return trainable(start, at::kCPU); }

void add_linear(State& state, const std::string& name, const ops::Affine& start) {
  state.insert({{name + ".weight", learned(start.weight)}, {name + ".bias", learned(start.bias)}});
}

void add_linear(State& state, const std::string& name, int64_t inputs, int64_t outputs, Random& random) {
  add_linear(state, name, new_layer(inputs, outputs, random, at::kCPU));
}

at::Tensor linear(const State& state, const std::string& name, const at::Tensor& x) {
  return at::linear(x, state.at(name + ".weight"), state.at(name + ".bias"));
}

void add_norm(State& state, const std::string& name, int64_t width) {
  const at::Tensor zeros = at::empty({width}, at::kFloat).zero_();
  add_linear(state, name, {zeros + 1, zeros});
  state.insert({{name + ".mean", zeros}, {name + ".variance", zeros + 1}});
}

at::Tensor normed(const State& state, const std::string& name, const at::Tensor& x) {
  const ops::PrecisionScope exact(ops::Precision::fp32);
  return norm_of(state, name)(x.reshape({x.size(0), -1, 1, 1}), ops::Activation::none, {}).flatten(1);
}

void add_conv(State& state, const std::string& name, int64_t inputs, int64_t outputs, int64_t side, Random& random) {
  const auto [weight, bias] = new_layer(inputs * side * side, outputs, random, at::kCPU);
  state[name + ".weight"] = learned(weight.view({outputs, inputs, side, side}));
  if (side == 1) state[name + ".bias"] = bias;
  if (side > 1) add_norm(state, name + ".norm", outputs);
}

at::Tensor conv(const State& state, const std::string& name, const at::Tensor& map, int64_t stride) {
  const at::Tensor& filters = state.at(name + ".weight");
  const at::Tensor x = map.contiguous(at::MemoryFormat::ChannelsLast);
  if (filters.size(2) == 1) return ops::Conv({filters, state.at(name + ".bias")}, {stride})(x).to(at::kFloat);
  return ops::Conv({filters}, {stride, /*padding=*/1}, norm_of(state, name + ".norm"))(x, ops::Activation::relu)
      .to(at::kFloat);
}

at::Tensor resized(const at::Tensor& map, Size size) {
  const std::array sides = {size.height, size.width};
  if (map.sizes().slice(2).equals(sides)) return map;
  return map.size(2) > size.height ? at::adaptive_avg_pool2d(map, sides) : at::upsample_bilinear2d(map, sides, false);
}

void add_decoder(State& state, const std::string& name, const Indices& widths, Size grid, Size input, int64_t outputs,
                 Random& random) {
  constexpr int64_t width = 64;
  for (size_t level = 0; level < widths.size(); ++level) {
    add_conv(state, sformat("{}.{}.reader", name, level), widths[level], width, 1, random);
    add_conv(state, sformat("{}.{}.mixer", name, level), width, width, 3, random);
  }
  const int64_t cell = cell_side(grid.height, input.height);
  add_conv(state, name + ".painter", width, outputs * cell * cell, 1, random);
}

at::Tensor decode(const State& state, const std::string& name, std::span<const at::Tensor> maps, Size input) {
  at::Tensor x;
  for (int64_t level = std::ssize(maps) - 1; level >= 0; --level) {
    const at::Tensor read = conv(state, sformat("{}.{}.reader", name, level), maps[level]);
    x = conv(state, sformat("{}.{}.mixer", name, level),
             x.defined() ? read + resized(x, {read.size(2), read.size(3)}) : read);
  }
  return resized(at::pixel_shuffle(conv(state, name + ".painter", x), cell_side(x.size(2), input.height)), input);
}

}  // namespace unseen::ood
