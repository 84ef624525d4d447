// ARPL (Chen et al. 2021): each class has a reciprocal point, which stands for all that is not that class.

#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace arpl_parts {

/// With these points the logits start out ranking the classes as the course's head does.
State start(const Course& course, Random& /*random*/) {
  return {{"points.weight", learned(-course.head.weight)},
          {"training.radius", learned(course.head.bias.new_zeros({1}))}};
}

/// The mean squared difference from each point, and the logits.
std::pair<at::Tensor, at::Tensor> distances(const State& state, const at::Tensor& h) {
  const at::Tensor& points = state.at("points.weight");
  const at::Tensor products = h.mm(points.t());
  const at::Tensor squares = (h.square().sum(1, /*keepdim=*/true) - 2 * products + points.square().sum(1)) / h.size(1);
  return {squares, squares - products};
}

at::Tensor loss(const State& own, const Step& step) {
  const auto [squares, z] = distances(own, step.embeddings());
  const at::Tensor beyond = squares.gather(1, step.labels().unsqueeze(1)) - own.at("training.radius") + 1;
  return step.cross_entropy(z) + step.course.setting.at("weight") * beyond.relu().mean();
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  return -answered(rows, distances(state, embed(lens, rows.pixels)).second).amax(1);
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {for_training("weight", 0.1)}; }

}  // namespace arpl_parts
}  // namespace

Detector arpl() {
  using namespace arpl_parts;
  static const Training training = {start, loss};
  return {.name = "arpl",
          .summary = "the largest distance from a reciprocal point",
          .paper = "arXiv:2103.00953",
          .needs = classifies,
          .parameters = parameters,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
