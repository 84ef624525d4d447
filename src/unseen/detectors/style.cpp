// SEM (Yang et al. 2023): the density of the features, over that of the first layer's style.

#include "unseen/detectors/style.h"

#include "unseen/detectors/network.h"
#include "unseen/metrics/mixture.h"
#include "unseen/metrics/pca.h"

namespace unseen::ood {
namespace {

std::string style_column(const Lens& lens) { return spatial_layers(lens).front().name + ":style"; }

/// A mixture on the leading principal components, with few enough of either for the rows.
State fit_density(const at::Tensor& x, int64_t axes, int64_t components, const std::string& prefix, uint64_t seed) {
  const at::Tensor mean = x.mean(0);
  const at::Tensor centred = x - mean;
  const int64_t kept = std::clamp<int64_t>(x.size(0) / 4, 1, axes);
  constexpr int64_t spare = 12;  // The last axes of an iteration are the slowest to settle.
  const at::Tensor basis = principal_axes(centred, kept + spare, /*rounds=*/4).axes.slice(0, 0, kept);
  const Mixture mixture =
      fit_mixture(centred.mm(basis.t()).to(at::kDouble), std::clamp<int64_t>(x.size(0) / 10, 1, components), seed);
  return {{prefix + "mean", mean},
          {prefix + "axes", basis},
          {prefix + "log_weights", mixture.log_weights},
          {prefix + "means", mixture.means},
          {prefix + "whitening", mixture.whitening}};
}

at::Tensor log_density(const at::Tensor& x, const State& state, const std::string& prefix) {
  const auto part = [&](const char* name) { return state.at(prefix + name).to(at::kDouble); };
  const Mixture mixture = {part("log_weights"), part("means"), part("whitening")};
  return mixture.log_shares((x - part("mean")).mm(part("axes").t())).logsumexp(1);
}

template <bool WithFeatures>
State fit_sem(const Fitting& fitting) {
  const uint64_t seed = fitting.runtime.seed;
  const Rows rows = fitting.train.sample(sem::enough, seed);
  State state = sem::fit_style(rows.column(style_column(fitting.lens)), seed);
  if (WithFeatures) state.merge(sem::fit_features(rows.h, seed));
  return state;
}

Scorer sem_scorer(const State& state, const Lens& lens) {
  return [state, column = style_column(lens)](const Rows& rows, const Settings& settings) {
    return sem::scores(state, rows.column(column), rows.h, settings);
  };
}

}  // namespace

State sem::fit_style(const at::Tensor& styles, uint64_t seed) {
  return fit_density(styles, /*axes=*/10, /*components=*/3, "style/", seed);
}

State sem::fit_features(const at::Tensor& features, uint64_t seed, int64_t components) {
  return fit_density(features, /*axes=*/50, components, "features/", seed);
}

at::Tensor sem::log_style_density(const State& state, const at::Tensor& styles) {
  return log_density(styles, state, "style/");
}

std::vector<Parameter> sem::parameters(const Sizes& /*sizes*/) {
  return {{"style_weight", 1e-4, {1e-4, 1e-2, 0.1, 1}}};
}

at::Tensor sem::scores(const State& state, const at::Tensor& styles, const at::Tensor& features,
                       const Settings& settings) {
  const at::Tensor style = log_style_density(state, styles);
  if (!state.contains("features/mean")) return -style.unsqueeze(1);
  const at::Tensor meaning = log_density(features, state, "features/");
  return each(settings, [&](const Setting& setting) { return setting.at("style_weight") * style - meaning; });
}

std::vector<Detector> style_detectors() {
  return {{"sem",
           "the density of the features, over that of the first layer's style",
           "arXiv:2204.05306",
           {.style = true},
           sem::parameters,
           fit_sem<true>,
           sem_scorer},
          {"sem-style",
           "the density of the style alone: does appearance give the outliers away?",
           "arXiv:2204.05306",
           {.style = true},
           nullptr,
           fit_sem<false>,
           sem_scorer}};
}

}  // namespace unseen::ood
