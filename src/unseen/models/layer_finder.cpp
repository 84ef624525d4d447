#include "unseen/models/layer_finder.h"

#include <cmath>
#include <ranges>

namespace unseen {
namespace {

/// Whether that many patches can tile an image of those proportions.
bool is_grid(int64_t patches, Size input) {
  if (patches < 1) return false;
  const int64_t down = std::llround(std::sqrt(static_cast<double>(patches * input.height) / input.width));
  return down > 0 && patches % down == 0 && std::abs(patches / down * input.height - down * input.width) < input.height;
}

/// By the proportions of the input; or else by the operators that touch the map, or one like it further out.
int64_t channel_axis(int64_t index, const Trace& trace, Size input) {
  const Call& call = trace.calls[index];
  const auto fits = [&](int64_t down, int64_t across) {
    const int64_t rounding = input.width == input.height ? 0 : 2 * std::max(input.width, input.height);
    return std::abs(down * input.width - across * input.height) <= rounding;
  };
  const bool fits_last = fits(call.shape[1], call.shape[2]);
  if (fits_last != fits(call.shape[2], call.shape[3])) return fits_last && call.channel_axis != 1 ? 3 : 1;
  for (const Call& other : std::span(trace.calls).first(index + 1) | std::views::reverse) {
    if (other.shape == call.shape && other.depth <= call.depth && other.channel_axis != 0) return other.channel_axis;
  }
  return 1;
}

std::optional<FoundLayer> as_layer(int64_t index, const Trace& trace, Size input) {
  const Call& call = trace.calls[index];
  const Indices& shape = call.shape;
  FoundLayer layer = {.source = call.name, .axes = first_indices(std::ssize(shape))};
  if (shape.size() == 3 && shape[0] != traced_images) layer.axes = {1, 0, 2};
  if (shape.size() < 2 || shape.size() > 4 || shape[layer.axes[0]] != traced_images || contains(shape, 0))
    return std::nullopt;
  LayerInfo& info = layer.info;
  const bool is_reserved = contains(Strings{embedding_name, logits_name, "labels", "groups"}, call.name);
  info = {.name = is_reserved ? "module." + call.name : call.name,
          .description = call.kind,
          .width = shape.back(),
          .cost = call.cost_after / traced_images,
          .is_minor = true};
  if (shape.size() == 3) {
    info.layout = Layout::tokens;
    if (is_grid(shape[layer.axes[1]] - call.special_tokens, input)) info.special_tokens = call.special_tokens;
  } else if (shape.size() == 4) {
    if (channel_axis(index, trace, input) == 3) layer.axes = {0, 3, 1, 2};
    info.layout = Layout::map;
    info.width = shape[layer.axes[1]];
  }
  return layer;
}

bool same_output(const Call& a, const Call& b) { return a.checksum == b.checksum && a.cost_after == b.cost_after; }

bool is_vector(const Call& call) {
  return std::ranges::count_if(call.shape, [](int64_t extent) { return extent > 1; }) <= 2;
}

class Finder {
 public:
  Finder(const Trace& trace, Size input) : trace_(trace), calls_(trace.calls), children_(calls_.size() + 1) {
    std::map<std::string, int64_t> uses;
    for (const Call& call : calls_) ++uses[call.name];
    Indices open;  // The calls whose parent has not ended yet.
    for (int64_t i = 0; i < std::ssize(calls_); ++i) {
      const auto first = std::ranges::find_if(open, [&](int64_t j) { return calls_[j].depth > calls_[i].depth; });
      children_[i].assign(first, open.end());
      open.erase(first, open.end());
      open.push_back(i);
      layers_.push_back(uses[calls_[i].name] == 1 ? as_layer(i, trace, input) : std::nullopt);
    }
    children_.back() = open;
  }

  std::vector<FoundLayer> layers() {
    choose_among(children_.back());
    if (!chosen_.empty() && has_embedding() && same_output(calls_[chosen_.back()], trace_.embedding))
      chosen_.pop_back();
    for (const int64_t step : chosen_) mark_blocks(step, step);
    std::vector<FoundLayer> found;
    for (int64_t i = 0; i < std::ssize(layers_); ++i) {
      if (std::optional<FoundLayer>& layer = layers_[i]) {
        layer->info.is_inner = contains(blocks_, i);
        layer->info.is_minor = !layer->info.is_inner && !contains(chosen_, i);
        found.push_back(*layer);
      }
    }
    return found;
  }

 private:
  int64_t cost(int64_t call) const { return calls_[call].cost_after - calls_[call].cost_before; }
  bool has_embedding() const { return !trace_.embedding.shape.empty(); }
  bool is_candidate(int64_t call) const {
    if (call >= trace_.before_head || !layers_[call]) return false;
    return !is_vector(calls_[call]) || calls_[call].shape[1] != trace_.outputs;  // Which would be a second head.
  }

  /// A part that does most of the work is a wrapper, such as "encoder", and its own parts are the steps.
  void choose_among(const Indices& calls) {
    for (const int64_t call : calls) {
      if (!is_candidate(call) || 2 * cost(call) > trace_.embedding.cost_after) choose_among(children_[call]);
      if (is_candidate(call)) consider(call);
    }
  }

  void consider(int64_t call) {
    if (calls_[call].cost_after == 0 || (!chosen_.empty() && same_output(calls_[chosen_.back()], calls_[call]))) return;
    if (cost(call) == 0 && !chosen_.empty()) {
      const int64_t last = chosen_.back();
      const bool pools = is_vector(calls_[call]) && !is_vector(calls_[last]);
      if (pools && has_embedding()) return;
      // A norm or an activation belongs to the convolution before it, and added positions to the stem.
      const bool last_is_open = children_[last].empty() || cost(last) == 0 || chosen_.size() == 1;
      if (last_is_open && !pools && calls_[last].cost_after == calls_[call].cost_after) chosen_.pop_back();
    }
    chosen_.push_back(call);
  }

  void mark_blocks(int64_t step, int64_t within) {
    for (const int64_t call : children_[within]) {
      if (contains(chosen_, call) || children_[call].empty() || cost(call) == 0) continue;
      if (!calls_[call].is_item || !is_candidate(call)) {
        mark_blocks(step, call);
      } else if (!same_output(calls_[call], calls_[step])) {
        blocks_.push_back(call);
      }
    }
  }

  const Trace& trace_;
  const std::vector<Call>& calls_;
  std::vector<Indices> children_;  ///< Of each call, and last of the whole network.
  std::vector<std::optional<FoundLayer>> layers_;
  Indices chosen_;
  Indices blocks_;
};

}  // namespace

std::vector<FoundLayer> find_layers(const Trace& trace, Size input) {
  std::vector<FoundLayer> layers = Finder(trace, input).layers();
  if (trace.embedding.shape.empty()) return layers;
  FoundLayer& embedding = layers.emplace_back(FoundLayer{.source = embedding_name, .axes = {0, 1}});
  embedding.info = {.name = embedding_name,
                    .description = trace.outputs > 0 ? "what the head reads" : "the module's output",
                    .width = trace.embedding.shape.back(),
                    .cost = trace.embedding.cost_after / traced_images};
  return layers;
}

}  // namespace unseen
