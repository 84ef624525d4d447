// MOS (Huang and Li 2021): a softmax for each group of classes, with a further slot for "others".

#include <ATen/ops/arange.h>
#include <ATen/ops/logaddexp.h>
#include <ATen/ops/where.h>

#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace mos_parts {

/// "Others" starts halfway between the logit of an image's own class and the best of the rest.
State start(const Course& course, Random& random) {
  State state = with_head(course, random);
  const int64_t groups = std::ranges::max(course.groups) + 1;
  const at::Tensor level = std::get<0>(linear(state, "head", course.embeddings()).topk(2, 1)).mean();
  add_linear(state, "others", {level.new_zeros({groups, course.width()}), level.repeat({groups})});
  state["groups"] = to_tensor(course.groups);
  return state;
}

struct Softmaxes {
  at::Tensor classes;  ///< The log-probability of each, within its group.
  at::Tensor others;   ///< [batch, groups]
  at::Tensor odds;     ///< Of those, as logits.
};

Softmaxes softmaxes(const State& state, const at::Tensor& h) {
  const at::Tensor& groups = state.at("groups");
  const at::Tensor z = linear(state, "head", h);
  const at::Tensor others = linear(state, "others", h);
  const at::Tensor is_member = groups == at::arange(others.size(1), groups.options()).unsqueeze(1);
  const at::Tensor real = at::where(is_member, z.unsqueeze(1), -HUGE_VAL).logsumexp(2);
  const at::Tensor totals = at::logaddexp(real, others);
  return {z - totals.index_select(1, groups), others - totals, others - real};
}

at::Tensor loss(const State& own, const Step& step) {
  const auto [classes, others, odds] = softmaxes(own, step.embeddings());
  const at::Tensor labels = step.labels().unsqueeze(1);
  return -others.scatter(1, own.at("groups").take(labels), classes.gather(1, labels)).sum(1).mean();
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  const auto [classes, others, odds] = softmaxes(state, embed(lens, rows.pixels));
  answered(rows, classes);
  return odds.amin(1);
}

}  // namespace mos_parts
}  // namespace

Detector mos() {
  using namespace mos_parts;
  static const Training training = {start, loss};
  return {.name = "mos",
          .summary = "how surely every group of classes says 'others'",
          .paper = "arXiv:2105.01879",
          .needs = {.labels = true, .images = true, .groups = true},
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
