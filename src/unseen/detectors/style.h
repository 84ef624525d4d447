#pragma once

#include "unseen/detectors/detector.h"

/// The two densities of SEM (Yang et al. 2023): mixtures on the leading principal components.
namespace unseen::ood::sem {

/// Rows to fit to.
constexpr int64_t enough = 10'000;

State fit_style(const at::Tensor& styles, uint64_t seed);
State fit_features(const at::Tensor& features, uint64_t seed, int64_t components = 10);

/// In fp64, without the Gaussians' normaliser, which is the same for all rows. Autograd follows it.
at::Tensor log_style_density(const State& state, const at::Tensor& styles);

std::vector<Parameter> parameters(const Sizes& sizes);
at::Tensor scores(const State& state, const at::Tensor& styles, const at::Tensor& features, const Settings& settings);

}  // namespace unseen::ood::sem
