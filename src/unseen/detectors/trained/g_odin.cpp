// Generalized ODIN (Hsu et al. 2020), with the cosine head: each logit is a cosine over a learned temperature.

#include "unseen/detectors/trained/lesson.h"
#include "unseen/train/first_head.h"

namespace unseen::ood {
namespace {
namespace g_odin_parts {

State start(const Course& course, Random& random) {
  // A tensor that is not named as a weight does not decay.
  State state = {{"directions", learned(course.head.weight)}};
  add_linear(state, "divisor", course.width(), 1, random);
  add_norm(state, "divisor.norm", 1);
  // The temperature starts where the logits are as sharp as those of the course's head.
  const double first = std::min(1 / (mean_length(course.head.weight) * mean_length(course.embeddings())), 0.5);
  state["divisor.norm.bias"].detach().fill_(std::log(first / (1 - first)));
  return state;
}

at::Tensor cosines(const State& state, const at::Tensor& h) {
  return unit_rows(h).mm(unit_rows(state.at("directions")).t());
}

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor h = step.embeddings();
  return step.cross_entropy(cosines(own, h) / normed(own, "divisor.norm", linear(own, "divisor", h)).sigmoid());
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& settings) {
  const at::Tensor gradient = lens.model->gradient(rows.pixels, embedding_name, [&](const at::Tensor& h) {
    return answered(rows, cosines(state, h)).amax(1).sum();
  });
  return each(settings, [&](const Setting& setting) {
    return -cosines(state, embed(lens, stepped(lens, rows.pixels, gradient, setting.at("epsilon")))).amax(1);
  });
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {{"epsilon", 0.0025, {0, 0.0025, 0.01}, 0, 1}}; }

}  // namespace g_odin_parts
}  // namespace

Detector g_odin() {
  using namespace g_odin_parts;
  static const Training training = {.start = start, .loss = loss, .is_separable = false};
  return {.name = "g-odin",
          .summary = "the largest cosine to a class, after a step that raises it",
          .paper = "arXiv:2002.11297",
          .needs = classifies,
          .parameters = parameters,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
