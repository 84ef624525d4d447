// CROSR (Yoshihashi et al. 2019): narrow codes of three stages must restore the image, and OpenMax reads them too.

#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/detectors/openmax.h"
#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace crosr_parts {

constexpr int64_t code_width = 32;

std::vector<LayerInfo> stages_of(const Lens& lens) {
  std::vector<LayerInfo> stages = quarters(lens);
  if (stages.size() > 3) stages.erase(stages.begin());
  return stages;
}

State start(const Course& course, Random& random) {
  State state = with_head(course, random);
  const std::vector<LayerInfo> stages = stages_of(course.lens);
  for (size_t i = 0; i < stages.size(); ++i)
    add_conv(state, sformat("code.{}", i), stages[i].width, code_width, 1, random);
  add_decoder(state, "training.decoder", Indices(stages.size(), code_width), grid_of(course.lens, stages.front()),
              course.lens.model->info().recipe.input, 3, random);
  return state;
}

/// The logits, and a map of codes for each stage.
std::pair<at::Tensor, std::vector<at::Tensor>> encode(const State& state, const Lens& lens, const at::Tensor& pixels) {
  at::Tensor z;
  Taps taps;
  taps.want(embedding_name, [&](const at::Tensor& h) { z = linear(state, "head", h); });
  std::vector<at::Tensor> codes = maps_of(lens, pixels, stages_of(lens), device_of(lens), taps);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = conv(state, sformat("code.{}", i), codes[i].relu());
  return {z, codes};
}

at::Tensor loss(const State& own, const Step& step) {
  const Lens& lens = step.course.lens;
  const auto [z, codes] = encode(own, lens, step.pixels());
  const at::Tensor restored = decode(own, "training.decoder", codes, lens.model->info().recipe.input);
  return step.cross_entropy(z) + (restored - step.pixels().to(restored.device())).square().mean();
}

at::Tensor describe(const State& state, const Lens& lens, const at::Tensor& pixels) {
  const auto [z, codes] = encode(state, lens, pixels);
  std::vector<at::Tensor> parts = {z};
  for (const at::Tensor& code : codes) parts.push_back(code.amax({2, 3}));
  return at::cat(parts, 1).to(at::kDouble);
}

State fit(const Fitting& fitting) {
  const State placed = placed_for(fitting.lens, fitting.learned);
  const at::Tensor vectors =
      described(fitting.train.set, fitting.lens, fitting.runtime, "Fitting the tails",
                [&](const at::Tensor& pixels) { return describe(placed, fitting.lens, pixels); });
  return fit_tails(fitting, {fitting.train.set, fitting.lens},
                   [&](const Rows& rows) { return vectors.index_select(0, to_tensor(rows.places)); });
}

/// OpenMax rejects an image if no known class is likely, whether the unknown one or their rivalry makes it so.
at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  const at::Tensor vectors = describe(state, lens, rows.pixels);
  const int64_t classes = answered(rows, vectors.slice(1, 0, state.at("outputs").size(0))).size(1);
  return -open_logits(state, vectors, std::min<int64_t>(10, classes)).softmax(1).slice(1, 1).amax(1);
}

}  // namespace crosr_parts
}  // namespace

Detector crosr() {
  using namespace crosr_parts;
  static const Training training = {.start = start, .loss = loss, .is_separable = false};
  return {.name = "crosr",
          .summary = "openmax on the logits, and on codes that restore the image",
          .paper = "arXiv:1812.04246",
          .needs = classifies,
          .fit = fit,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
