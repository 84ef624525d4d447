// ConvNeXt: Liu et al. 2022, arXiv:2201.03545. V2 trades layer scale for a response norm: Woo et al. 2023,
// arXiv:2301.00808.
#include "unseen/models/cutting.h"
#include "unseen/models/stages.h"
#include "unseen/ops/pool.h"

namespace unseen {
namespace {
namespace convnext_parts {

using ops::as_grid;
using ops::as_map;

constexpr double epsilon = 1e-6;  // The config's own applies to the final norm alone.

Stages::Step load_block(const Config& config, const Weights& w, int64_t width, double drop_rate) {
  const int64_t hidden = 4 * width;
  const bool is_v2 = config.text("model_type") == "convnextv2";
  const bool has_gain = !is_v2 && config.get("layer_scale_init_value", 1e-6) > 0;
  std::optional<ops::ResponseNorm> response;
  if (is_v2) response = {w.get("grn.weight", {1, 1, 1, hidden}), w.get("grn.bias", {1, 1, 1, hidden})};
  return [mix = ops::Conv((w / "dwconv").affine({width, 1, 7, 7}), {.padding = 3, .groups = width}),
          norm = (w / "layernorm").layer_norm(width, epsilon), expand = (w / "pwconv1").linear(width, hidden),
          activation = config.activation("hidden_act", "gelu"), response,
          contract = ops::Linear({(w / "pwconv2").affine({width, hidden})},
                                 has_gain ? w.get("layer_scale_parameter", width) : at::Tensor())
                         .dropped_at(drop_rate)](const at::Tensor& x) {
    const at::Tensor y = expand(norm(as_grid(mix(x))), activation);
    return as_map(contract(response ? (*response)(y) : y, /*residual=*/as_grid(x)));
  };
}

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  const int64_t stages = config.count("num_stages", 4);
  const Indices widths = config.counts("hidden_sizes", {96, 192, 384, 768}, stages);
  const Indices depths = config.counts("depths", {3, 3, 9, 3}, stages);
  const int64_t patch = config.count("patch_size", 4);
  Stages net;
  net.add([conv = ops::Conv((weights / "embeddings.patch_embeddings").affine({widths[0], 3, patch, patch}),
                            {.stride = patch}),
           norm = (weights / "embeddings.layernorm").layer_norm(widths[0], epsilon)](const at::Tensor& x) {
    return as_map(norm(as_grid(conv(x))));
  });
  net.end_layer("stem");
  DropRates drop_rates(config, depths);
  for (int64_t stage = 0; stage < stages; ++stage) {
    const Weights w = weights / "encoder.stages" / stage;
    if (stage > 0) {
      net.add([norm = (w / "downsampling_layer.0").layer_norm(widths[stage - 1], epsilon),
               conv = ops::Conv((w / "downsampling_layer.1").affine({widths[stage], widths[stage - 1], 2, 2}),
                                {.stride = 2})](const at::Tensor& x) { return conv(as_map(norm(as_grid(x)))); });
    }
    for (int64_t i = 0; i < depths[stage]; ++i)
      net.add_block(load_block(config, w / "layers" / i, widths[stage], drop_rates.next()));
    net.end_stage();
  }
  const ops::LayerNorm norm =
      (weights / "layernorm").layer_norm(widths[stages - 1], config.get("layer_norm_eps", 1e-12));
  return net.finish([norm](const at::Tensor& x) { return norm(mean_of_map(x)); }, "after the final norm", input);
}

bool cut(ParsedJson& config, CutPoint point) {
  return keep_stages(config, point.layer, point.block, {"depths", "hidden_sizes"}, "num_stages");
}

}  // namespace convnext_parts
}  // namespace

Architecture convnext() {
  using namespace convnext_parts;
  return {"transformers", {"convnext", "convnextv2"},  "ConvNeXt", "ConvNext", "facebook/convnextv2-tiny-1k-224",
          load,           {.final_norm = "layernorm"}, cut};
}

}  // namespace unseen
