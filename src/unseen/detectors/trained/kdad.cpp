// Multiresolution knowledge distillation (Salehi et al. 2021): a small new network copies four layers of the frozen
// one, and fails to on images that are unlike those it learned from.

#include "unseen/core/format.h"
#include "unseen/detectors/trained/lesson.h"
#include "unseen/ops/training.h"

namespace unseen::ood {
namespace {
namespace kdad_parts {

std::string layer_of(size_t level, const char* part) { return sformat("student.{}.{}", level, part); }

/// Two strided convolutions, and then two convolutions and a linear layer for each of the teacher's layers.
State start(const Course& course, Random& random) {
  State state;
  int64_t width = 32;
  add_conv(state, "student.stem.0", 3, 16, 3, random);
  add_conv(state, "student.stem.1", 16, width, 3, random);
  for (size_t level = 0; const LayerInfo& layer : quarters(course.lens)) {
    const int64_t wider = std::min<int64_t>(2 * width, 256);
    add_conv(state, layer_of(level, "first"), std::exchange(width, wider), wider, 3, random);
    add_conv(state, layer_of(level, "second"), width, width, 3, random);
    add_conv(state, layer_of(level++, "copy"), width, layer.width, 1, random);
  }
  return state;
}

/// For each image.
at::Tensor discrepancy(const State& state, const Lens& lens, const at::Tensor& pixels) {
  const std::vector<at::Tensor> taught = [&] {
    const c10::NoGradGuard frozen;
    const ops::EvaluationScope undropped;
    return maps_of(lens, pixels, quarters(lens), device_of(lens));
  }();
  at::Tensor x = conv(state, "student.stem.1", conv(state, "student.stem.0", pixels.to(device_of(lens)), 2), 2);
  at::Tensor sum = x.new_zeros({x.size(0)});
  for (size_t level = 0; level < taught.size(); ++level) {
    const at::Tensor& target = taught[level];
    x = conv(state, layer_of(level, "first"), resized(x, {target.size(2), target.size(3)}));
    x = conv(state, layer_of(level, "second"), x);
    const at::Tensor copy = conv(state, layer_of(level, "copy"), x).flatten(1);
    sum = sum + 1 - (unit_rows(copy) * unit_rows(target.flatten(1))).sum(1) +
          0.01 * (copy - target.flatten(1)).square().mean(1);
  }
  return sum;
}

at::Tensor loss(const State& own, const Step& step) { return discrepancy(own, step.course.lens, step.pixels()).mean(); }

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  return discrepancy(state, lens, rows.pixels);
}

}  // namespace kdad_parts
}  // namespace

Detector kdad() {
  using namespace kdad_parts;
  static const Training training = {.start = start, .loss = loss, .trains_model = false, .is_separable = false};
  return {.name = "kdad",
          .summary = "how badly a student network copies the model's layers",
          .paper = "arXiv:2011.11108",
          .needs = {.images = true, .defects = true},
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
