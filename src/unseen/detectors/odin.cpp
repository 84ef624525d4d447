// ODIN (Liang et al. 2018).

#include "unseen/detectors/detector.h"
#include "unseen/detectors/network.h"

namespace unseen::ood {
namespace {
namespace odin_parts {

Scorer scorer(const State& /*state*/, const Lens& lens) {
  return [&lens](const Rows& rows, const Settings& settings) {
    std::map<double, at::Tensor> gradients;
    return each(settings, [&](const Setting& setting) {
      const double temperature = setting.at("temperature");
      at::Tensor& gradient = gradients[temperature];
      if (!gradient.defined()) {
        gradient = lens.model->gradient(rows.pixels, lens.embedding, [&](const at::Tensor& x) {
          return (lens.head(pooled(lens, lens.embedding, x)) / temperature)
              .log_softmax(1)
              .gather(1, rows.z.argmax(1, /*keepdim=*/true))
              .sum();
        });
      }
      const at::Tensor h =
          features_of(lens, stepped(lens, rows.pixels, gradient, setting.at("epsilon")), lens.embedding);
      return -(lens.head(h) / temperature).softmax(1).amax(1);
    });
  };
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) {
  return {{"temperature", 1000, {1, 10, 100, 1000}, 1e-3}, {"epsilon", 0.0014, {0.0014, 0.0028}, 0, 1}};
}

}  // namespace odin_parts
}  // namespace

Detector odin() {
  using namespace odin_parts;
  return {"odin",
          "msp at a high temperature, after a step that raises it",
          "arXiv:1706.02690",
          {.weights = true, .images = true},
          parameters,
          nullptr,
          scorer};
}

}  // namespace unseen::ood
