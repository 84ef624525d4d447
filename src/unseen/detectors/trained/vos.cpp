// VOS (Du et al. 2022): the energy learns to tell real embeddings from unlikely draws of the classes' Gaussians.

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_cholesky.h>
#include <boost/math/special_functions/gamma.hpp>

#include "unseen/detectors/trained/lesson.h"
#include "unseen/metrics/labels.h"

namespace unseen::ood {
namespace {
namespace vos_parts {

constexpr double draws = 10'000;

/// Each class's queue starts full, of its embeddings before training.
State start(const Course& course, Random& random) {
  const int64_t largest = std::ranges::max(histogram(course.train.labels, course.class_count()));
  const int64_t length = std::clamp<int64_t>((1 << 26) / (course.class_count() * course.width()), 2,
                                             std::clamp<int64_t>(largest, 2, 1000));
  std::vector<Indices> members(course.class_count());
  for (int64_t row = 0; const int64_t label : course.sample.labels) members[label].push_back(row++);
  Indices rows;
  for (const Indices& own : members) {
    for (int64_t i = 0; i < length; ++i) rows.push_back(own[i % own.size()]);
  }
  const at::Tensor queue = course.embeddings().index_select(0, to_tensor(rows));
  const at::Tensor exact = queue.to(at::kDouble);
  State state = with_head(course, random);
  const at::Tensor energy = linear(state, "head", course.embeddings()).logsumexp(1).mean();
  add_linear(state, "training.judge", {energy.new_ones({1, 1}), -energy.view({1})});
  state.insert({{"training.gains", learned(energy.new_ones({course.class_count()}))},
                {"training.queue", queue},
                {"training.written", to_tensor(Indices(course.class_count()))},
                {"training.sums", exact.unflatten(0, {-1, length}).sum(1)},
                {"training.scatter", exact.t().mm(exact)}});
  return state;
}

/// For each class, the least likely of many standard normal draws: any direction, at the largest of their radii.
NamedTensors draw(const Step& step) {
  const Course& course = step.course;
  Random random = step.lot(0);
  const at::Tensor points = unit_rows(normal({course.class_count(), course.width()}, random));
  for (const at::Tensor& point : points.unbind()) {
    const double tail = std::max(-std::expm1(std::log1p(-random.uniform()) / draws), 1e-300);
    point.mul_(std::sqrt(2 * boost::math::gamma_q_inv(static_cast<double>(course.width()) / 2, tail)));
  }
  return {{"whitened", points}};
}

/// Puts the embeddings in place of their classes' oldest, and keeps the sums up to date.
void enqueue(const State& own, const at::Tensor& h, const at::Tensor& labels) {
  const at::Tensor& queue = own.at("training.queue");
  Indices written = to_vector<int64_t>(own.at("training.written").cpu());
  const int64_t length = queue.size(0) / std::ssize(written);
  std::map<int64_t, int64_t> newcomers;
  for (int64_t row = 0; const int64_t label : to_vector<int64_t>(labels.cpu()))
    newcomers[label * length + written[label]++ % length] = row++;
  const auto on_device = [&](const auto& numbers) {
    return to_tensor(Indices(numbers.begin(), numbers.end())).to(h.device());
  };
  const at::Tensor slots = on_device(std::views::keys(newcomers));
  const at::Tensor rows = on_device(std::views::values(newcomers));
  const at::Tensor coming = h.index_select(0, rows).to(at::kDouble);
  const at::Tensor going = queue.index_select(0, slots).to(at::kDouble);
  own.at("training.sums").index_add_(0, labels.take(rows), coming - going);
  own.at("training.scatter").addmm_(at::cat({coming, going}).t(), at::cat({coming, -going}));
  own.at("training.written").copy_(to_tensor(written));
  queue.index_copy_(0, slots, coming.to(at::kFloat));
}

at::Tensor virtual_outliers(const State& own, const at::Tensor& whitened) {
  const int64_t classes = whitened.size(0);
  const int64_t rows = own.at("training.queue").size(0);
  const at::Tensor means = own.at("training.sums") / (rows / classes);
  const at::Tensor covariance = own.at("training.scatter") / rows - means.t().mm(means) / classes;
  covariance.diagonal().add_(1e-4);
  return (means + whitened.to(at::kDouble).mm(at::linalg_cholesky(covariance).t())).to(at::kFloat);
}

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor h = step.embeddings();
  if (!all_finite(h.detach())) return h.sum();  // Which the trainer reports, where the factorisation would only fail.
  enqueue(own, h.detach(), step.labels());
  const at::Tensor z = linear(own, "head", at::cat({h, virtual_outliers(own, step.drawn.at("whitened"))}));
  const at::Tensor energy = (z + own.at("training.gains").clamp_min(1e-12).log()).logsumexp(1, /*keepdim=*/true);
  const at::Tensor is_real = energy.new_zeros(energy.sizes());
  is_real.slice(0, 0, step.size()).fill_(1);
  return step.cross_entropy(z.slice(0, 0, step.size())) +
         step.course.setting.at("weight") *
             at::binary_cross_entropy_with_logits(linear(own, "training.judge", energy), is_real);
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& /*settings*/) {
  return -answered(rows, linear(state, "head", embed(lens, rows.pixels))).logsumexp(1);
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) { return {for_training("weight", 0.1)}; }

}  // namespace vos_parts
}  // namespace

Detector vos() {
  using namespace vos_parts;
  static const Training training = {.start = start, .loss = loss, .draw = draw, .is_separable = false};
  return {.name = "vos",
          .summary = "the energy, after training against virtual outliers",
          .paper = "arXiv:2202.01197",
          .needs = classifies,
          .parameters = parameters,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
