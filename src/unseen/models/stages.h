#pragma once

#include <functional>
#include <memory>
#include <numeric>
#include <vector>

#include "unseen/models/architecture.h"

namespace unseen {

/// A backbone that is a chain of steps. An architecture appends them, marks where its blocks and layers end, and
/// finishes with the step that gives the embedding.
class Stages final : public Backbone {
 public:
  using Step = std::function<at::Tensor(const at::Tensor&)>;

  /// How the tensors that follow are laid out. `hidden_tokens` come first in them, but are no part of their layers.
  void set_layout(Layout layout, int64_t special_tokens = 0, int64_t hidden_tokens = 0);

  void add(Step step);
  /// Adds a block of the current stage, which `--blocks` shows.
  void add_block(Step step);
  /// What the last step gave is the next of `layer.0`, `layer.1`, ...
  void end_layer(const std::string& description);
  /// The same, as "stage 1", "stage 2", ...
  void end_stage();

  /// One blank image goes through, which gives each layer's width and cost and shows that the sizes fit together.
  std::unique_ptr<Backbone> finish(Step embed, const std::string& description, Size input);

  std::vector<LayerInfo> layers() const override;
  at::Tensor forward(const at::Tensor& pixels, Taps& taps) const override;

 private:
  struct Link {
    Step step;
    LayerInfo layer;  ///< Without a name if the step's output is not offered.
    int64_t hidden_tokens = 0;
  };

  std::vector<Link> chain_;
  Link current_ = {.layer = {.layout = Layout::map}};
  int64_t layers_ = 0;
  int64_t stages_ = 0;
  int64_t blocks_ = 0;
};

/// The mean of a map over its positions.
at::Tensor mean_of_map(const at::Tensor& map);

/// The rates of stochastic depth, which rise evenly from 0 at the first of `blocks` to `last_rate`.
class DropRates {
 public:
  DropRates(double last_rate, int64_t blocks)
      : step_(last_rate / static_cast<double>(std::max<int64_t>(blocks - 1, 1))) {}
  DropRates(const Config& config, const Indices& depths, double usual = 0)
      : DropRates(config.get("drop_path_rate", usual), std::accumulate(depths.begin(), depths.end(), int64_t{0})) {}

  double next() { return step_ * blocks_++; }

 private:
  double step_;
  int blocks_ = 0;
};

/// The width of a hidden layer that a config gives as a ratio.
inline int64_t scaled(int64_t width, double ratio) { return static_cast<int64_t>(static_cast<double>(width) * ratio); }

}  // namespace unseen
