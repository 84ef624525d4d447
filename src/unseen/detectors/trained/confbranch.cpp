// ConfBranch (DeVries and Taylor 2018): the network may ask for hints at the label, at a price.

#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/logaddexp.h>
#include <ATen/ops/where.h>

#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace confbranch_parts {

State start(const Course& course, Random& random) {
  State state = with_head(course, random);
  add_linear(state, "confidence", course.width(), 1, random);
  state["training.price"] = to_tensor<double>({0.1});
  return state;
}

NamedTensors draw(const Step& step) {
  Indices lots(step.size());
  for (int64_t image = 0; image < step.size(); ++image) lots[image] = step.lot(image).below(2);
  return {{"is_hinted", to_tensor(lots)}};
}

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor h = step.embeddings();
  const at::Tensor log_p = linear(own, "head", h).log_softmax(1).gather(1, step.labels().unsqueeze(1)).squeeze(1);
  const at::Tensor odds = linear(own, "confidence", h).squeeze(1);
  const at::Tensor log_c = at::log_sigmoid(odds);
  const at::Tensor hinted = at::logaddexp(log_c + log_p, at::log_sigmoid(-odds));  // log(c p + 1 - c)
  const at::Tensor spent = -log_c.mean();
  const at::Tensor& price = own.at("training.price");
  const at::Tensor total =
      price.item<double>() * spent - at::where(step.drawn.at("is_hinted") > 0, hinted, log_p).mean();
  price.div_(spent.item<double>() < step.course.setting.at("budget") ? 1.01 : 0.99);
  return total;
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  const at::Tensor h = embed(lens, rows.pixels);
  answered(rows, linear(state, "head", h));
  return -linear(state, "confidence", h);
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {for_training("budget", 0.3, 1e-3)}; }

}  // namespace confbranch_parts
}  // namespace

Detector confbranch() {
  using namespace confbranch_parts;
  static const Training training = {.start = start, .loss = loss, .draw = draw, .is_separable = false};
  return {.name = "confbranch",
          .summary = "a confidence that the network learns to give",
          .paper = "arXiv:1802.04865",
          .needs = classifies,
          .parameters = parameters,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
