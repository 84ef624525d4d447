// DUQ (van Amersfoort et al. 2020): a Gaussian kernel around a running centroid for each class, and a penalty that
// keeps the network sensitive to its input.

#include <ATen/ops/where.h>

#include "unseen/detectors/trained/lesson.h"
#include "unseen/ops/backward.h"
#include "unseen/ops/path.h"
#include "unseen/ops/precision.h"

namespace unseen::ood {
namespace {
namespace duq_parts {

constexpr double spread = 0.1;
constexpr double memory = 0.999;
constexpr double first_count = 13;

/// [batch, classes, width]: each class sees the embedding through a matrix of its own.
at::Tensor projected(const at::Tensor& matrices, const at::Tensor& h) {
  return h.mm(matrices.flatten(0, 1).t()).unflatten(1, {matrices.size(0), -1});
}

/// Less the logarithm of each class's kernel.
at::Tensor distances(const State& state, const at::Tensor& seen) {
  return (seen - state.at("sums") / state.at("counts").unsqueeze(1)).square().mean(2) / (2 * spread * spread);
}

/// A class's random matrix is scaled so that its own images start at a kernel of about 0.6. Each also looks along the
/// head's direction for that class, so that the other classes' images start further off.
State start(const Course& course, Random& random) {
  const auto width = static_cast<int64_t>(course.setting.at("width"));
  const at::Tensor means = course.class_means();
  const at::Tensor offsets = course.embeddings() - means.index_select(0, course.labels());
  const at::Tensor along =
      course.head.weight / offsets.mm(course.head.weight.t()).square().mean().sqrt().clamp_min(1e-6);
  const at::Tensor matrices = (normal({course.class_count(), width, course.width()}, random) /
                                   offsets.square().sum(1).mean().sqrt().clamp_min(1e-6) +
                               normal({course.class_count(), width, 1}, random) * along.unsqueeze(1)) *
                              (spread / std::numbers::sqrt2);
  const at::Tensor centroids = matrices.matmul(means.unsqueeze(2)).squeeze(2);
  return {{"matrices", learned(matrices)},
          {"sums", centroids * first_count},
          {"counts", means.new_full({course.class_count()}, first_count)}};
}

at::Tensor loss(const State& own, const Step& step) {
  const ops::PlainScope plain;
  const ops::PrecisionScope exact(ops::Precision::fp32);
  const at::Tensor pixels = step.pixels().detach().requires_grad_();
  const at::Tensor seen = projected(own.at("matrices"), embed(step.course.lens, pixels));
  const at::Tensor d = distances({{"sums", own.at("sums").clone()}, {"counts", own.at("counts").clone()}}, seen);
  const at::Tensor truth = d.new_zeros(d.sizes()).scatter_(1, step.labels().unsqueeze(1), 1);
  // Summed over the classes, as in the paper. Beside a mean, the penalty would weigh more with each further class.
  const at::Tensor fit = at::where(truth > 0, d, -(-(-d.clamp_min(1e-12)).expm1()).log()).sum(1).mean();
  const at::Tensor slope = ops::pull_on(pixels, (-d).exp().sum(), /*is_differentiable=*/true).flatten(1).norm(2, 1);

  own.at("counts").lerp_(truth.sum(0), 1 - memory);
  own.at("sums").lerp_((seen.detach() * truth.unsqueeze(2)).sum(0), 1 - memory);
  return fit + step.course.setting.at("penalty") * (slope - 1).square().mean().to(fit.device());
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  return -answered(rows, -distances(state, projected(state.at("matrices"), embed(lens, rows.pixels)))).amax(1);
}

/// The matrices are square while they hold no more than 16 million numbers together.
std::vector<Parameter> parameters(const Sizes& sizes) {
  const int64_t width = std::min(std::max<int64_t>((1 << 24) / (sizes.outputs * sizes.width), 8), sizes.width);
  return {for_training("penalty", 0.5),
          for_training("width", static_cast<double>(width), 1, static_cast<double>(sizes.width), /*is_whole=*/true)};
}

/// The matrices are far smaller than a head's weights.
void prefer(TrainOptions& options) { options.own_rate = 1; }

}  // namespace duq_parts
}  // namespace

Detector duq() {
  using namespace duq_parts;
  static const Training training = {.start = start, .loss = loss, .prefer = prefer, .is_separable = false};
  return {.name = "duq",
          .summary = "the distance to the nearest centroid, kept sensitive to the input",
          .paper = "arXiv:2003.02037",
          .needs = classifies,
          .parameters = parameters,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
