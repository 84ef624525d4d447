// The whole method of Lee et al. 2018: a Mahalanobis distance at every layer, joined by logistic regression.

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "unseen/detectors/gaussian.h"
#include "unseen/detectors/network.h"
#include "unseen/metrics/probe.h"

namespace unseen::ood {
namespace {
namespace mdsens_parts {

/// Gives [rows, layers]: each layer's distance, after a step of the pixels that lowers it.
std::function<at::Tensor(const Rows&)> distances(const State& state, const Lens& lens) {
  constexpr double step = 0.0014;
  std::map<std::string, ClassGaussians> gaussians;
  Strings layers;
  for (const LayerInfo& layer : spatial_layers(lens))
    gaussians.try_emplace(layers.emplace_back(layer.name), state, layer.name + "/");
  return [gaussians, layers, &lens](const Rows& rows) {
    std::vector<at::Tensor> columns;
    for (const std::string& layer : layers) {
      const ClassGaussians& own = gaussians.at(layer);
      const at::Tensor gradient = lens.model->gradient(
          rows.pixels, layer, [&](const at::Tensor& x) { return -own.distance(pooled(lens, layer, x)).sum(); });
      columns.push_back(own.distance(features_of(lens, stepped(lens, rows.pixels, gradient, step), layer)));
    }
    return at::stack(columns, 1);
  };
}

State fit(const Fitting& fitting) {
  State state;
  for (const LayerInfo& layer : spatial_layers(fitting.lens)) {
    const Moments moments({fitting.train.set, fitting.lens, layer.name}, /*of_unit_rows=*/false, fitting.runtime);
    state.merge(ClassGaussians::fit(moments, layer.name + "/"));
  }
  const auto measure = distances(state, fitting.lens);
  std::vector<at::Tensor> parts = {fitting.validation.map(fitting.runtime, "Fitting mdsens", measure)};
  Indices is_outlier(fitting.validation.size(), 0);
  for (const Reader& outliers : fitting.outliers) {
    parts.push_back(outliers.map(fitting.runtime, "Fitting mdsens", measure));
    is_outlier.resize(is_outlier.size() + outliers.size(), 1);
  }
  const auto [weight, bias] = Probe(at::cat(parts).to(at::kFloat), is_outlier, 2).as_affine();
  state["weights"] = (weight[1] - weight[0]).to(at::kDouble);
  state["bias"] = (bias.slice(0, 1) - bias[0]).to(at::kDouble);
  return state;
}

Scorer scorer(const State& state, const Lens& lens) {
  return [measure = distances(state, lens), state](const Rows& rows, const Settings& /*settings*/) {
    return (measure(rows).mv(state.at("weights")) + state.at("bias")).unsqueeze(1);
  };
}

}  // namespace mdsens_parts
}  // namespace

Detector mdsens() {
  using namespace mdsens_parts;
  return {"mdsens",
          "mds at every layer after a step of the pixels, joined by regression",
          "arXiv:1807.03888",
          {.validation = true, .outliers = true, .learns_validation = true, .layers = true, .images = true},
          nullptr,
          fit,
          scorer};
}

}  // namespace unseen::ood
