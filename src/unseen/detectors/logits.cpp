// Detectors that are functions of the logits.

#include <ATen/ops/xlogy.h>

#include "unseen/detectors/detector.h"

namespace unseen::ood {
namespace {

/// For a score with no state and no parameters.
template <at::Tensor (*Score)(const Rows&)>
Scorer plain(const State& /*state*/, const Lens& /*lens*/) {
  return [](const Rows& rows, const Settings& /*settings*/) { return Score(rows).unsqueeze(1); };
}

at::Tensor msp(const Rows& rows) { return -rows.z.softmax(1).amax(1); }
at::Tensor mls(const Rows& rows) { return -rows.z.amax(1); }
at::Tensor energy(const Rows& rows) { return -rows.z.logsumexp(1); }

at::Tensor entropy(const Rows& rows) {
  const at::Tensor p = rows.z.softmax(1);
  return -at::xlogy(p, p).sum(1);
}

/// The L1 norm of the gradient of -sum(log p) at the head's weights, in closed form.
at::Tensor gradient_norm(const Rows& rows) {
  return -rows.h.abs().sum(1) * (rows.z.softmax(1) * rows.z.size(1) - 1).abs().sum(1);
}

/// The negative log-likelihood is convex in 1 / T, so its slope has one root. If no image is misclassified there is no
/// root, and T stays 1.
State fit_temperature(const Fitting& fitting) {
  const Rows rows = fitting.validation.rows(first_indices(fitting.validation.size()));
  const at::Tensor known = (rows.labels() >= 0).nonzero().squeeze(1);
  const at::Tensor z = (rows.z - rows.z.gather(1, rows.labels().clamp_min(0).unsqueeze(1))).index_select(0, known);
  double low = std::log(1e-2);
  double high = -low;
  while (high - low > 1e-7 && (z > 0).any().item<bool>()) {
    const double middle = (low + high) / 2;
    (((z / std::exp(middle)).softmax(1) * z).sum().item<double>() > 0 ? low : high) = middle;
  }
  return {{"temperature", to_tensor(std::vector{std::exp((low + high) / 2)})}};
}

Scorer tempered(const State& state, const Lens& /*lens*/) {
  return [temperature = state.at("temperature")](const Rows& rows, const Settings& /*settings*/) {
    return -(rows.z / temperature).softmax(1).amax(1, /*keepdim=*/true);
  };
}

std::vector<Parameter> gen_parameters(const Sizes& sizes) {
  const auto outputs = static_cast<double>(sizes.outputs);
  return {{"gamma", 0.1, {0.01, 0.1, 0.5, 1, 2, 5, 10}, 1e-6, 100},
          {"top", std::min(100.0, outputs), {10, 50, 100, 200, 500, 1000}, 1, outputs, /*is_whole=*/true}};
}

Scorer generalised_entropy(const State& /*state*/, const Lens& /*lens*/) {
  return [](const Rows& rows, const Settings& settings) {
    const auto most = static_cast<int64_t>(std::ranges::max(values_of(settings, "top")));
    const at::Tensor p = std::get<0>(rows.z.softmax(1).topk(most, 1));
    const at::Tensor logs = (p * (1 - p)).log_();
    return each(settings, [&](const Setting& setting) {
      return (logs.slice(1, 0, static_cast<int64_t>(setting.at("top"))) * setting.at("gamma")).exp_().sum(1);
    });
  };
}

/// A class that is never predicted has no template, which is what a one-hot template comes to.
State fit_templates(const Fitting& fitting) {
  const ClassMeans templates(fitting.validation, fitting.lens.head.size(),
                             [](const Rows& rows) { return std::pair(rows.z.softmax(1), rows.z.argmax(1)); });
  return {{"log_templates",
           templates.means.index_select(0, templates.counts.nonzero().squeeze(1)).clamp_min(1e-300).log()}};
}

Scorer nearest_template(const State& state, const Lens& /*lens*/) {
  return [logs = state.at("log_templates")](const Rows& rows, const Settings& /*settings*/) {
    return (-entropy(rows) - rows.z.softmax(1).mm(logs.t()).amax(1)).unsqueeze(1);
  };
}

/// The softmax is of the cosines themselves, without CLIP's sharpening.
Scorer concept_matching(const State& /*state*/, const Lens& lens) {
  return [scales = lens.head.weight().to(at::kDouble).square().sum(1).sqrt()](const Rows& rows,
                                                                              const Settings& /*settings*/) {
    return -(rows.z / scales).softmax(1).amax(1, /*keepdim=*/true);
  };
}

}  // namespace

std::vector<Detector> logit_detectors() {
  constexpr Needs logits = {.logits = true};
  return {{"msp", "the largest softmax probability", "arXiv:1610.02136", logits, nullptr, nullptr, plain<msp>},
          {"mls", "the largest logit", "arXiv:1911.11132", logits, nullptr, nullptr, plain<mls>},
          {"entropy", "the entropy of the softmax", "arXiv:2012.06575", logits, nullptr, nullptr, plain<entropy>},
          {"ebo", "the energy of the logits", "arXiv:2010.03759", logits, nullptr, nullptr, plain<energy>},
          {"tempscale",
           "msp at the temperature that calibrates it",
           "arXiv:1706.04599",
           {.logits = true, .labels = true, .validation = true},
           nullptr,
           fit_temperature,
           tempered},
          {"gen", "a generalized entropy of the largest probabilities", "Liu et al., CVPR 2023", logits, gen_parameters,
           nullptr, generalised_entropy},
          {"klm",
           "the divergence from the nearest class's mean softmax",
           "arXiv:1911.11132",
           {.logits = true, .validation = true, .learns_validation = true},
           nullptr,
           fit_templates,
           nearest_template},
          {"mcm",
           "the largest softmax of CLIP's cosines to the classes' names",
           "arXiv:2211.13445",
           {.logits = true, .weights = true, .text = true},
           nullptr,
           nullptr,
           concept_matching},
          {"gradnorm",
           "the gradient at the head towards a uniform answer",
           "arXiv:2110.00218",
           {.logits = true, .positive = true},
           nullptr,
           nullptr,
           plain<gradient_norm>}};
}

}  // namespace unseen::ood
