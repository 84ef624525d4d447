// BiT: Kolesnikov et al. 2020, "Big Transfer", arXiv:1912.11370. A ResNet with group norm and standardised weights.
#include <ATen/ops/constant_pad_nd.h>

#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"

namespace unseen {
namespace {
namespace bit_parts {

using Step = Stages::Step;

/// TensorFlow's SAME padding, which puts the odd pixel last.
at::Tensor pad_same(const at::Tensor& x, int64_t reach, int64_t stride) {
  Indices sides;
  for (const int64_t size : {x.size(3), x.size(2)}) {
    const int64_t extra = std::max<int64_t>((size - 1) / stride * stride + reach - size, 0);
    sides.insert(sides.end(), {extra / 2, extra - extra / 2});
  }
  return at::constant_pad_nd(x, sides);
}

/// The nearest multiple of 8 that is not much smaller.
int64_t round_width(double width) {
  const int64_t rounded = std::max<int64_t>(8, static_cast<int64_t>(width + 4) / 8 * 8);
  return static_cast<double>(rounded) < 0.9 * width ? rounded + 8 : rounded;
}

Step chained(std::vector<Step> steps) {
  return [steps = std::move(steps)](at::Tensor x) {
    for (const Step& step : steps) x = step(x);
    return x;
  };
}

/// Builds the pieces as the config wants them.
struct Parts {
  bool preactivation;
  bool same_padding;
  int64_t groups;
  ops::Activation activation;

  Step conv(const Weights& w, int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride = 1,
            int64_t dilation = 1) const {
    const int64_t reach = dilation * (kernel - 1) + 1;
    const bool pads_apart = same_padding && stride > 1;
    const ops::Conv conv(w.affine({outputs, inputs, kernel, kernel}, /*has_bias=*/false),
                         {.stride = stride, .padding = pads_apart ? 0 : (stride + reach - 2) / 2, .dilation = dilation},
                         {},
                         /*standardised=*/true);
    return [=](const at::Tensor& x) { return conv(pads_apart ? pad_same(x, reach, stride) : x); };
  }

  Step norm(const Weights& w, int64_t channels, bool activates = true) const {
    return [norm = w.group_norm(channels, groups),
            after = activates ? activation : ops::Activation::none](const at::Tensor& x) { return norm(x, after); };
  }

  /// Only the first block of a stage projects its shortcut.
  Step block(const Weights& w, int64_t inputs, int64_t outputs, bool is_first, int64_t stride, int64_t dilation,
             double drop_rate) const {
    const int64_t inside = round_width(static_cast<double>(outputs) / 4);
    const Step conv1 = conv(w / "conv1", inputs, inside, 1);
    const Step conv2 = conv(w / "conv2", inside, inside, 3, stride, preactivation ? 1 : dilation);
    const Step conv3 = conv(w / "conv3", inside, outputs, 1);
    const Step drop = [drop_rate](const at::Tensor& x) { return ops::drop_path(x, drop_rate); };
    Step shortcut = is_first ? conv(w / "downsample.conv", inputs, outputs, 1, stride) : Step();
    if (preactivation) {
      return [first = norm(w / "norm1", inputs), shortcut,
              path = chained({conv1, norm(w / "norm2", inside), conv2, norm(w / "norm3", inside), conv3, drop})](
                 const at::Tensor& x) {
        const at::Tensor activated = first(x);
        return (shortcut ? shortcut(activated) : x).to(at::kFloat) + path(activated);
      };
    }
    if (is_first) shortcut = chained({shortcut, norm(w / "downsample.norm", outputs, /*activates=*/false)});
    return [shortcut, after = activation,
            path = chained({conv1, norm(w / "norm1", inside), conv2, norm(w / "norm2", inside), conv3,
                            norm(w / "norm3", outputs, /*activates=*/false), drop})](const at::Tensor& x) {
      return ops::activate(path(x) + (shortcut ? shortcut(x) : x), after);
    };
  }
};

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  const std::string layer_type = config.text("layer_type", "preactivation");
  const std::string padding = folded(config.text("global_padding"));
  if (layer_type != "preactivation" && layer_type != "bottleneck") throw config.unsupported("layer_type");
  if (!padding.empty() && padding != "same") throw config.unsupported("global_padding");
  const Parts parts = {layer_type == "preactivation", padding == "same", config.count("num_groups", 32),
                       config.activation("hidden_act", "relu")};
  const Indices depths = config.counts("depths", {3, 4, 6, 3});
  const Indices widths = config.counts("hidden_sizes", {256, 512, 1024, 2048}, depths.size());

  Stages net;
  int64_t width = config.count("embedding_size", 64);
  net.add(parts.conv(weights / "embedder.convolution", 3, width, 7, 2));
  if (!parts.same_padding) net.add([](const at::Tensor& x) { return at::constant_pad_nd(x, {1, 1, 1, 1}); });
  if (!parts.preactivation) net.add(parts.norm(weights / "embedder.norm", width));
  net.add([pads = config.get("embedding_dynamic_padding", false)](const at::Tensor& x) {
    return ops::max_pool(pads ? pad_same(x, 3, 2) : x, 3, 0);
  });
  net.end_layer("stem");

  int64_t total_stride = 4;
  int64_t dilation = 1;
  DropRates drop_rates(config, depths);
  for (int64_t stage = 0; stage < std::ssize(depths); ++stage) {
    int64_t stride = stage == 0 ? 1 : 2;
    if (total_stride >= config.count("output_stride", 32)) dilation *= std::exchange(stride, 1);
    total_stride *= stride;
    const int64_t outputs = round_width(static_cast<double>(widths[stage]) * config.get("width_factor", 1.0));
    for (int64_t i = 0; i < depths[stage]; ++i, width = outputs) {
      net.add_block(parts.block(weights / "encoder.stages" / stage / "layers" / i, width, outputs, i == 0,
                                i == 0 ? stride : 1,
                                i > 0          ? dilation
                                : dilation > 2 ? 2
                                               : 1,
                                drop_rates.next()));
    }
    net.end_stage();
  }
  if (!parts.preactivation) return net.finish(mean_of_map, "mean of the last stage", input);
  return net.finish(chained({parts.norm(weights / "norm", width), mean_of_map}), "after the final norm", input);
}

}  // namespace bit_parts
}  // namespace

Architecture bit() {
  using namespace bit_parts;
  return {
      "transformers",      {"bit"}, "BiT", "Bit", "google/bit-50", load, {.head = "classifier.1", .final_norm = "norm"},
      cut_residual_network};
}

}  // namespace unseen
