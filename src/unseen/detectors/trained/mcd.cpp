// Maximum classifier discrepancy (Yu and Aizawa 2019): two heads agree on known images, and not on outliers.

#include "unseen/detectors/trained/lesson.h"
#include "unseen/train/objectives/adaptation.h"

namespace unseen::ood {
namespace {
namespace mcd_parts {

State start(const Course& course, Random& random) {
  State state = with_head(course, random);
  const auto& [weight, bias] = course.head;
  add_linear(state, "second", {weight + 0.1 * weight.std() * normal(weight.sizes(), random), bias});
  return state;
}

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor h = step.embeddings();
  const at::Tensor known = h.slice(0, 0, step.size());
  const at::Tensor outliers = h.slice(0, step.size());
  const auto entropy = [&](const char* head) {
    return adapt::mean_entropy(linear(own, head, outliers).log_softmax(1));
  };
  const at::Tensor gap = entropy("head") - entropy("second");
  return step.cross_entropy(linear(own, "head", known)) + step.cross_entropy(linear(own, "second", known)) +
         (step.course.setting.at("margin") - gap).relu();
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  const at::Tensor h = embed(lens, rows.pixels);
  const at::Tensor first = linear(state, "head", h).softmax(1, at::kDouble);
  const at::Tensor second = linear(state, "second", h).softmax(1, at::kDouble);
  answered(rows, first + second);
  return (first - second).abs().sum(1);
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {for_training("margin", 1.2)}; }

}  // namespace mcd_parts
}  // namespace

Detector mcd() {
  using namespace mcd_parts;
  static const Training training = {
      .start = start, .loss = loss, .second = Training::Second::others, .is_separable = false};
  return {.name = "mcd",
          .summary = "how far two heads disagree, which they learned to on outliers",
          .paper = "arXiv:1908.04951",
          .needs = {.labels = true, .images = true, .exposure = true},
          .parameters = parameters,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
