#include "unseen/detectors/trained/lesson.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>

#include "unseen/core/format.h"
#include "unseen/detectors/trained/pupil.h"

namespace unseen::ood {

std::vector<Detector> trained_detectors() {
  return {finetune(), logitnorm(), confbranch(), g_odin(), duq(),      mos(),  vos(),
          csi(),      mood(),      sem_tuned(),  oe(),     mcd(),      udg(),  arpl(),
          crosr(),    opengan(),   deepsvdd(),   kdad(),   cutpaste(), draem()};
}

at::Tensor Step::labels() const {
  return to_tensor(gathered(course.train.labels, batches.front().rows)).to(device_of(course.lens));
}

at::Tensor Step::embeddings() const {
  return embed(course.lens, batches.size() > 1 ? at::cat({pixels(0), pixels(1)}) : pixels());
}

at::Tensor Step::cross_entropy(const at::Tensor& logits) const { return at::cross_entropy_loss(logits, labels()); }

Random Step::lot(int64_t image) const {
  return {course.runtime.seed, sformat("step {} row {}", done, batches.front().rows[image])};
}

Lesson::Lesson(const Detector& detector, const Course& course)
    : needs_(detector.needs), training_(*detector.training), course_(course) {
  Random random(course.runtime.seed, detector.name);
  for (const auto& [name, tensor] : training_.start(course, random))
    own_[name] = tensor.detach().to(device_of(course.lens)).contiguous().requires_grad_(tensor.requires_grad());
}

std::vector<Stream> Lesson::streams() const {
  if (!needs_.images) return {Stream("train", *course_.train.data)};
  const auto of = [&](const char* name, const Examples& set, const Strings& augmentations) {
    return Stream(name, *set.data, course_.lens.model->info().recipe, augmentations, /*strict=*/true);
  };
  std::vector<Stream> all = {of("train", course_.train, course_.options.augment)};
  if (training_.second == Training::Second::view) all.push_back(all.front().second_view());
  if (training_.second == Training::Second::others && course_.others.size() > 0) {
    const Strings of_textures = {"wide-crop", "flip", "jitter"};
    all.push_back(of("others", course_.others, needs_.exposure ? course_.options.augment : of_textures));
  }
  return all;
}

Step Lesson::step(const std::vector<Batch>& batches) const {
  Step step = {course_, batches, done_};
  if (training_.draw != nullptr) step.drawn = training_.draw(step);
  for (auto& [name, tensor] : step.drawn) tensor = tensor.to(device_of(course_.lens));
  return step;
}

at::Tensor Lesson::loss(const NativeModel& /*model*/, const std::vector<Batch>& batches) {
  return training_.loss(own_, step(batches));
}

void Lesson::begin_step(int64_t done) {
  done_ = done;
  const c10::NoGradGuard unrecorded;
  if (training_.prepare != nullptr) training_.prepare(own_, course_, done);
}

bool Lesson::trains(const at::Tensor& weight) const { return course_.trains_norms || weight.dim() > 1; }

State Lesson::result() const {
  State state = {{"outputs", to_tensor(course_.outputs)}};
  for (const auto& [name, tensor] : own_) {
    if (!name.starts_with("training.")) state[name] = tensor.detach().cpu();
  }
  return state;
}

State with_head(const Course& course, Random& /*random*/) {
  State state;
  add_linear(state, "head", course.head);
  return state;
}

State placed_for(const Lens& lens, const State& state) {
  State placed;
  for (const auto& [name, tensor] : state) {
    if (!name.starts_with(network_prefix)) placed[name] = tensor.to(device_of(lens));
  }
  return placed;
}

Scorer scorer_of(Judge judge, const State& state, const Lens& lens) {
  return [judge, placed = placed_for(lens, state), &lens](const Rows& rows, const Settings& settings) {
    const at::Tensor scores = judge(placed, lens, rows, settings);
    if (rows.extras.contains("classes")) rows.extras["classes"] = placed.at("outputs").take(rows.extras["classes"]);
    return scores.to(at::kCPU, at::kDouble).view({std::ssize(rows.places), -1});
  };
}

at::Tensor answered(const Rows& rows, const at::Tensor& logits) {
  rows.extras["classes"] = logits.argmax(1);
  return logits.to(at::kDouble);
}

at::Tensor head_doubt(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  return -answered(rows, linear(state, "head", embed(lens, rows.pixels))).softmax(1).amax(1);
}

}  // namespace unseen::ood
