// SEM (Yang et al. 2023): the density of the features, over that of the first layer's style.

#include "unseen/detectors/detector.h"
#include "unseen/detectors/network.h"
#include "unseen/metrics/mixture.h"
#include "unseen/metrics/pca.h"

namespace unseen::ood {
namespace {

constexpr int64_t enough = 10'000;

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

/// Without the Gaussians' normaliser, which is the same for all rows.
at::Tensor log_density(const at::Tensor& x, const State& state, const std::string& prefix) {
  const auto part = [&](const char* name) { return state.at(prefix + name).to(at::kDouble); };
  const Mixture mixture = {part("log_weights"), part("means"), part("whitening")};
  return mixture.log_shares((x - part("mean")).mm(part("axes").t())).logsumexp(1);
}

template <bool WithFeatures>
State fit(const Fitting& fitting) {
  const uint64_t seed = fitting.runtime.seed;
  const Rows rows = fitting.train.sample(enough, seed);
  State state = fit_density(rows.column(style_column(fitting.lens)), /*axes=*/10, /*components=*/3, "style/", seed);
  if (WithFeatures) state.merge(fit_density(rows.h, /*axes=*/50, /*components=*/10, "features/", seed));
  return state;
}

Scorer scorer(const State& state, const Lens& lens) {
  return [state, column = style_column(lens)](const Rows& rows, const Settings& settings) {
    const at::Tensor style = log_density(rows.column(column), state, "style/");
    if (!state.contains("features/mean")) return -style.unsqueeze(1);
    const at::Tensor features = log_density(rows.h, state, "features/");
    return each(settings, [&](const Setting& setting) { return setting.at("style_weight") * style - features; });
  };
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {{"style_weight", 1e-4, {1e-4, 1e-2, 0.1, 1}}}; }

}  // namespace

std::vector<Detector> style_detectors() {
  return {{"sem",
           "the density of the features, over that of the first layer's style",
           "arXiv:2204.05306",
           {.style = true},
           parameters,
           fit<true>,
           scorer},
          {"sem-style",
           "the density of the style alone: does appearance give the outliers away?",
           "arXiv:2204.05306",
           {.style = true},
           nullptr,
           fit<false>,
           scorer}};
}

}  // namespace unseen::ood
