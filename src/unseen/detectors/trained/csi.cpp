// CSI (Tack et al. 2020), with labels: contrastive training in which a rotated image counts as of another class.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/stack.h>

#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace csi_parts {

constexpr int64_t turns = 4;

State start(const Course& course, Random& random) {
  State state;
  add_linear(state, "training.hidden", course.width(), course.width(), random);
  add_linear(state, "training.projection", course.width(), 128, random);
  return state;
}

/// Of all the images, and then of all at each further right angle.
at::Tensor embed_turned(const Lens& lens, const at::Tensor& pixels) {
  std::vector<at::Tensor> turned(turns);
  for (int64_t turn = 0; turn < turns; ++turn) turned[turn] = pixels.rot90(turn, {2, 3});
  return embed(lens, at::cat(turned).contiguous(at::MemoryFormat::ChannelsLast));
}

/// For those rows: one label for each class at each angle.
at::Tensor joint_labels(const at::Tensor& labels, int64_t classes) {
  return (at::arange(turns, labels.options()).unsqueeze(1) * classes + labels).flatten();
}

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor h = embed_turned(step.course.lens, at::cat({step.pixels(0), step.pixels(1)}));
  const at::Tensor f = unit_rows(linear(own, "training.projection", linear(own, "training.hidden", h).relu()));
  const at::Tensor labels = joint_labels(step.labels().repeat({2}), step.course.class_count());
  const at::Tensor is_self = at::eye(f.size(0), f.options().dtype(at::kBool));
  const at::Tensor log_p =
      (f.mm(f.t()) / step.course.setting.at("temperature")).masked_fill(is_self, -1e9).log_softmax(1);
  const at::Tensor is_positive = (labels == labels.unsqueeze(1)).logical_xor(is_self);
  return -((log_p * is_positive).sum(1) / is_positive.sum(1)).mean();
}

/// The second stage: a linear classifier of class and angle together, on the frozen embedding.
State fit(const Fitting& fitting) {
  const Examples some = sample_of(fitting.train.set, fitting.runtime.seed);
  const at::Tensor h =
      described(some, fitting.lens, fitting.runtime, "Fitting csi's head", [&](const at::Tensor& pixels) {
        return embed_turned(fitting.lens, pixels).unflatten(0, {turns, -1}).transpose(0, 1);
      });
  const at::Tensor labels = joint_labels(to_tensor(some.labels), std::ssize(fitting.classes));
  const auto [weight, bias] = fitted_head(h.transpose(0, 1).flatten(0, 1), to_vector<int64_t>(labels));
  return {{"head.weight", weight}, {"head.bias", bias}};
}

/// The paper's ensemble: each rotated copy gives the logits for its own angle.
at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  const at::Tensor z =
      linear(state, "head", embed_turned(lens, rows.pixels)).view({turns, rows.pixels.size(0), turns, -1});
  return -answered(rows, z.diagonal(0, 0, 2).mean(2)).softmax(1).amax(1);
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {for_training("temperature", 0.07, 1e-3)}; }

void prefer(TrainOptions& options) {
  options.augment = {"wide-crop", "flip", "jitter"};
  options.batch_size = 8;  // Each image is run eight times.
}

}  // namespace csi_parts
}  // namespace

Detector csi() {
  using namespace csi_parts;
  static const Training training = {
      .start = start, .loss = loss, .prefer = prefer, .second = Training::Second::view, .is_separable = false};
  return {.name = "csi",
          .summary = "msp over four rotations, after contrastive training against those",
          .paper = "arXiv:2007.08176",
          .needs = {.labels = true, .images = true, .pictures = true, .square = true},
          .parameters = parameters,
          .fit = fit,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
