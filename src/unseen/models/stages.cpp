#include "unseen/models/stages.h"

#include "unseen/core/format.h"
#include "unseen/ops/cost.h"
#include "unseen/ops/pool.h"

namespace unseen {

void Stages::set_layout(Layout layout, int64_t special_tokens, int64_t hidden_tokens) {
  current_ = {.layer = {.layout = layout, .special_tokens = special_tokens}, .hidden_tokens = hidden_tokens};
}

void Stages::add(Step step) { chain_.emplace_back(current_).step = std::move(step); }

void Stages::add_block(Step step) {
  add(std::move(step));
  LayerInfo& layer = chain_.back().layer;
  layer.name = sformat("{}.block.{}", layer_name(layers_), ++blocks_);
  layer.description = sformat("stage {}, block {}", stages_ + 1, blocks_);
  layer.is_inner = true;
}

void Stages::end_layer(const std::string& description) {
  LayerInfo& layer = chain_.back().layer;
  layer.name = layer_name(layers_++);
  layer.description = description;
  layer.is_inner = false;
  blocks_ = 0;
}

void Stages::end_stage() { end_layer(sformat("stage {}", ++stages_)); }

std::unique_ptr<Backbone> Stages::finish(Step embed, const std::string& description, Size input) {
  chain_.push_back({std::move(embed), {.name = embedding_name, .description = description}});
  const c10::NoGradGuard inference;
  const int64_t start = ops::multiply_adds;
  at::Tensor x = ops::as_map(at::empty({1, input.height, input.width, 3}, at::kFloat).zero_());
  for (Link& link : chain_) {
    x = link.step(x);
    link.layer.width = x.size(link.layer.layout == Layout::map ? 1 : -1);
    link.layer.cost = ops::multiply_adds - start;
  }
  return std::make_unique<Stages>(std::move(*this));
}

std::vector<LayerInfo> Stages::layers() const {
  std::vector<LayerInfo> layers;
  for (const Link& link : chain_) {
    if (!link.layer.name.empty()) layers.push_back(link.layer);
  }
  return layers;
}

at::Tensor Stages::forward(const at::Tensor& pixels, Taps& taps) const {
  at::Tensor x = pixels;
  for (const Link& link : std::span(chain_).first(chain_.size() - 1)) {
    x = link.step(x);
    taps.offer(link.layer.name, link.hidden_tokens > 0 ? x.slice(1, link.hidden_tokens) : x);
    if (taps.done()) return {};
  }
  const ops::PrecisionScope exact(ops::Precision::fp32);
  return chain_.back().step(x);
}

at::Tensor mean_of_map(const at::Tensor& map) { return ops::mean_positions(ops::as_positions(map)); }

}  // namespace unseen
