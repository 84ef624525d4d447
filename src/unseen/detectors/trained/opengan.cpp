// OpenGAN (Kong and Ramanan 2021): a GAN on the frozen embeddings, whose discriminator is the detector. Its training is
// unstable, so it is kept as it was at each tenth of the run, and validation chooses.

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/leaky_relu.h>

#include "unseen/core/format.h"
#include "unseen/detectors/trained/lesson.h"
#include "unseen/ops/backward.h"

namespace unseen::ood {
namespace {
namespace opengan_parts {

constexpr int64_t noise_width = 100;
constexpr int64_t stages = 10;
constexpr int64_t hidden_layers = 4;

void add_network(State& state, const std::string& name, const Indices& widths, int64_t first_normed, Random& random) {
  for (int64_t i = 0; i <= hidden_layers; ++i) {
    add_linear(state, sformat("{}.{}", name, i), widths[i], widths[i + 1], random);
    if (i >= first_normed && i < hidden_layers) add_norm(state, sformat("{}.{}.norm", name, i), widths[i + 1]);
  }
}

at::Tensor run(const State& state, const std::string& name, at::Tensor x, double leak) {
  for (int64_t i = 0; i < hidden_layers; ++i) {
    const std::string norm = sformat("{}.{}.norm", name, i);
    x = linear(state, sformat("{}.{}", name, i), x);
    x = at::leaky_relu(state.contains(norm + ".weight") ? normed(state, norm, x) : x, leak);
  }
  return linear(state, sformat("{}.{}", name, hidden_layers), x);
}

/// The logit that an embedding is real, from its direction.
at::Tensor realism(const State& state, const std::string& name, const at::Tensor& h) {
  return run(state, name, unit_rows(h) * std::sqrt(h.size(1)), /*leak=*/0.2);
}

/// The last is the one that is being trained.
std::string critic_at(int64_t stage) { return sformat("critic.{}", stage); }

State start(const Course& course, Random& random) {
  State state;
  add_network(state, critic_at(stages), {course.width(), 512, 256, 128, 64, 1}, /*first_normed=*/1, random);
  for (const auto& [name, tensor] : State(state)) {
    for (int64_t stage = 1; stage < stages; ++stage)
      state[replaced(name, critic_at(stages), critic_at(stage))] = tensor.detach().clone();
  }
  add_network(state, "training.generator", {noise_width, 512, 256, 128, 256, course.width()}, /*first_normed=*/0,
              random);
  return state;
}

void prepare(const State& own, const Course& course, int64_t done) {
  for (int64_t stage = 1; stage < stages; ++stage) {
    if (done != stage * course.options.steps / stages) continue;
    for (const auto& [name, tensor] : own) {
      if (name.starts_with(critic_at(stages)))
        own.at(replaced(name, critic_at(stages), critic_at(stage))).copy_(tensor);
    }
  }
}

NamedTensors draw(const Step& step) {
  Random random = step.lot(0);
  const Examples& train = step.course.train;
  return {{"noise", normal({step.size(), noise_width}, random)},
          {"real", Rows{train, step.batches.front().rows}.column(step.course.lens.embedding)}};
}

/// The sum of both players' losses, of which each gets only its own.
at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor fake = run(own, "training.generator", step.drawn.at("noise"), /*leak=*/0);
  const at::Tensor shown = fake.detach().requires_grad_();
  const std::vector<at::Tensor> odds =
      realism(own, critic_at(stages), at::cat({step.drawn.at("real"), shown})).chunk(2);
  const auto error = [](const at::Tensor& logits, double truth) {
    return at::binary_cross_entropy_with_logits(logits, logits.new_full(logits.sizes(), truth));
  };
  const at::Tensor fooling = error(odds[1], 1);
  const at::Tensor lead = (fake * ops::pull_on(shown, fooling)).sum();
  return error(odds[0], 1) + error(odds[1], 0) + fooling.detach() + (lead - lead.detach());
}

/// It needs no model, so it stays on the CPU.
Scorer scorer(const State& state, const Lens& /*lens*/) {
  return [state](const Rows& rows, const Settings& settings) {
    return each(settings, [&](const Setting& setting) {
      return -realism(state, critic_at(static_cast<int64_t>(setting.at("stage"))), rows.h).squeeze(1);
    });
  };
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) {
  return {{"stage", stages, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, 1, stages, /*is_whole=*/true}};
}

void prefer(TrainOptions& options) {
  options.momentum = 0.5;
  options.rates = {{"objective.critic", 1 / 1.5}};
}

}  // namespace opengan_parts
}  // namespace

Detector opengan() {
  using namespace opengan_parts;
  static const Training training = {.start = start,
                                    .loss = loss,
                                    .draw = draw,
                                    .prepare = prepare,
                                    .prefer = prefer,
                                    .trains_model = false,
                                    .is_separable = false};
  return {.name = "opengan",
          .summary = "the discriminator of a GAN on the frozen embeddings",
          .paper = "arXiv:2104.02939",
          .needs = {},
          .parameters = parameters,
          .scorer = scorer,
          .training = &training};
}

}  // namespace unseen::ood
