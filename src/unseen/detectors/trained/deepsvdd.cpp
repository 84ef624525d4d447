// Deep SVDD (Ruff et al. 2018): the network draws the normal images towards one point.

#include <ATen/ops/where.h>

#include "unseen/detectors/trained/lesson.h"
#include "unseen/train/first_head.h"

namespace unseen::ood {
namespace {
namespace deepsvdd_parts {

/// No bias is trained, and the centre is kept from zero: either would let every image be mapped onto it.
State start(const Course& course, Random& random) {
  const at::Tensor projection = normal({128, course.width()}, random) / mean_length(course.embeddings());
  const at::Tensor centre = projection.mv(course.embeddings().mean(0));
  return {{"projection.weight", learned(projection)},
          {"centre", at::where(centre < 0, centre.clamp_max(-0.1), centre.clamp_min(0.1))}};
}

at::Tensor distances(const State& state, const at::Tensor& h) {
  return (h.mm(state.at("projection.weight").t()) - state.at("centre")).square().sum(1);
}

at::Tensor loss(const State& own, const Step& step) { return distances(own, step.embeddings()).mean(); }

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  return distances(state, embed(lens, rows.pixels));
}

}  // namespace deepsvdd_parts
}  // namespace

Detector deepsvdd() {
  using namespace deepsvdd_parts;
  static const Training training = {.start = start, .loss = loss};
  return {.name = "deepsvdd",
          .summary = "the distance from the point that normal images were drawn to",
          .paper = "Ruff et al., ICML 2018",
          .needs = {.images = true, .defects = true},
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
