// LogitNorm (Wei et al. 2022): the loss cannot be lowered by making the logits longer.

#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace logitnorm_parts {

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor z = linear(own, "head", step.embeddings());
  return step.cross_entropy(z / ((z.norm(2, 1, /*keepdim=*/true) + 1e-7) * step.course.setting.at("temperature")));
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {for_training("temperature", 0.04, 1e-4)}; }

}  // namespace logitnorm_parts
}  // namespace

Detector logitnorm() {
  using namespace logitnorm_parts;
  static const Training training = {with_head, loss};
  return {.name = "logitnorm",
          .summary = "msp after training on logits of unit length",
          .paper = "arXiv:2205.09310",
          .needs = classifies,
          .parameters = parameters,
          .scorer = judged_by<head_doubt>,
          .training = &training};
}

}  // namespace unseen::ood
