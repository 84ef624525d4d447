// CutPaste (Li et al. 2021), in its three-way form: the network learns to tell an image from copies with a patch, or a
// thin scar, of itself pasted elsewhere.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>

#include "unseen/detectors/trained/lesson.h"
#include "unseen/metrics/mixture.h"
#include "unseen/ops/pool.h"

namespace unseen::ood {
namespace {
namespace cutpaste_parts {

State start(const Course& course, Random& random) {
  State state;
  add_linear(state, "training.hidden", course.width(), 512, random);
  add_linear(state, "training.head", 512, 3, random);
  return state;
}

/// Copies a rectangle of that size, a little lighter or darker, to another place, where it is turned by that angle.
/// `image` is [height, width, channels].
void paste(const at::Tensor& image, double down, double across, double angle, Random& random) {
  const Size whole = size_of(image);
  const Size part = {std::clamp<int64_t>(std::llround(down), 1, whole.height),
                     std::clamp<int64_t>(std::llround(across), 1, whole.width)};
  const auto corner = [&] {
    return Size{random.below(whole.height - part.height + 1), random.below(whole.width - part.width + 1)};
  };
  const Size from = corner();
  const Size to = corner();
  const at::Tensor patch =
      image.narrow(0, from.height, part.height).narrow(1, from.width, part.width) + 0.4 * (random.uniform() - 0.5);
  const auto source = patch.accessor<float, 3>();
  auto target = image.accessor<float, 3>();
  const double sine = std::sin(angle);
  const double cosine = std::cos(angle);
  for (int64_t row = 0; row < whole.height; ++row) {
    for (int64_t column = 0; column < whole.width; ++column) {
      const double y = row + 0.5 - to.height - part.height / 2.0;
      const double x = column + 0.5 - to.width - part.width / 2.0;
      const double v = cosine * y + sine * x + part.height / 2.0;
      const double u = cosine * x - sine * y + part.width / 2.0;
      if (v < 0 || v >= part.height || u < 0 || u >= part.width) continue;
      for (int64_t channel = 0; channel < image.size(2); ++channel)
        target[row][column][channel] = source[static_cast<int64_t>(v)][static_cast<int64_t>(u)][channel];
    }
  }
}

/// The paper gives a scar's sides for images of 256 pixels.
NamedTensors draw(const Step& step) {
  const at::Tensor patched = ops::as_grid(step.pixels()).clone(at::MemoryFormat::Contiguous);
  const at::Tensor scarred = patched.clone();
  const double side = std::sqrt(size_of(patched).area());
  for (int64_t image = 0; image < step.size(); ++image) {
    Random random = step.lot(image);
    const double length = side * std::sqrt(0.02 + 0.13 * random.uniform());
    const double stretch = std::pow(0.3, random.uniform() - 0.5);
    paste(patched[image], length * stretch, length / stretch, 0, random);
    const std::array lots = {random.uniform(), random.uniform(), random.uniform()};
    paste(scarred[image], side / 256 * (10 + 15 * lots[0]), side / 256 * (2 + 14 * lots[1]),
          std::numbers::pi / 2 * (lots[2] - 0.5), random);
  }
  return {{"patched", ops::as_map(patched)}, {"scarred", ops::as_map(scarred)}};
}

at::Tensor loss(const State& own, const Step& step) {
  const Lens& lens = step.course.lens;
  const at::Tensor h =
      embed(lens, at::cat({step.pixels().to(device_of(lens)), step.drawn.at("patched"), step.drawn.at("scarred")}));
  const at::Tensor kinds = at::arange(3, h.options().dtype(at::kLong)).repeat_interleave(step.size());
  return at::cross_entropy_loss(linear(own, "training.head", linear(own, "training.hidden", h).relu()), kinds);
}

/// One Gaussian, for the images as they are.
State fit(const Fitting& fitting) {
  const at::Tensor x = described(fitting.train.set, fitting.lens, fitting.runtime, "Fitting the Gaussian",
                                 [&](const at::Tensor& pixels) { return unit_rows(embed(fitting.lens, pixels)); })
                           .to(at::kDouble);
  const at::Tensor covariance = ledoit_wolf(x - x.mean(0));
  return {{"mean", x.mean(0)}, {"whitening", whitening_of(covariance, ridge_for(covariance))}};
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  return (unit_rows(embed(lens, rows.pixels)) - state.at("mean")).mm(state.at("whitening").t()).norm(2, 1);
}

}  // namespace cutpaste_parts
}  // namespace

Detector cutpaste() {
  using namespace cutpaste_parts;
  static const Training training = {.start = start, .loss = loss, .draw = draw};
  return {.name = "cutpaste",
          .summary = "the Mahalanobis distance, after learning to spot pasted patches",
          .paper = "arXiv:2104.04015",
          .needs = {.images = true, .defects = true},
          .fit = fit,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
