// Plain fine-tuning, which shows how much of a method's gain any training would have brought.

#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace finetune_parts {

at::Tensor loss(const State& own, const Step& step) {
  return step.cross_entropy(linear(own, "head", step.embeddings()));
}

}  // namespace finetune_parts
}  // namespace

Detector finetune() {
  using namespace finetune_parts;
  static const Training training = {with_head, loss};
  return {.name = "finetune",
          .summary = "msp after plain fine-tuning: the baseline of those that train",
          .paper = "arXiv:1610.02136",
          .needs = classifies,
          .scorer = judged_by<head_doubt>,
          .training = &training};
}

}  // namespace unseen::ood
