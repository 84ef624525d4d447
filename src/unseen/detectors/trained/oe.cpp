// Outlier exposure (Hendrycks et al. 2019).

#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace oe_parts {

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor z = linear(own, "head", step.embeddings());
  return step.cross_entropy(z.slice(0, 0, step.size())) +
         step.course.setting.at("weight") * certainty(z.slice(0, step.size())).mean();
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {for_training("weight", 0.5)}; }

}  // namespace oe_parts
}  // namespace

Detector oe() {
  using namespace oe_parts;
  static const Training training = {.start = with_head, .loss = loss, .second = Training::Second::others};
  return {.name = "oe",
          .summary = "msp after training for a uniform answer on outliers",
          .paper = "arXiv:1812.04606",
          .needs = {.labels = true, .images = true, .exposure = true},
          .parameters = parameters,
          .scorer = judged_by<head_doubt>,
          .training = &training};
}

}  // namespace unseen::ood
