// SEM after its fine-tuning (Yang et al. 2023), which makes the style of clean images dense and that of mixed ones
// sparse.

#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>

#include "unseen/detectors/style.h"
#include "unseen/detectors/trained/lesson.h"

namespace unseen::ood {
namespace {
namespace sem_tuned_parts {

/// The first layer's style, and the embedding.
std::vector<at::Tensor> describe(const Lens& lens, const at::Tensor& pixels, bool with_embedding = true) {
  std::vector<PooledLayer> layers = {{spatial_layers(lens).front(), "style"}};
  if (with_embedding) layers.emplace_back(lens.model->info().layer(embedding_name, ""), "auto");
  return vectors_of(lens, pixels, layers);
}

State style_density(const Course& course) {
  const auto style = [&](const at::Tensor& pixels) {
    return describe(course.lens, pixels, /*with_embedding=*/false).front();
  };
  return sem::fit_style(described(course.sample, course.lens, course.runtime, "", style).nan_to_num_(),
                        course.runtime.seed);
}

State start(const Course& course, Random& random) {
  State state = with_head(course, random);
  state.merge(style_density(course));
  return state;
}

void prepare(const State& own, const Course& course, int64_t done) {
  if (done == 0 || !course.starts_epoch(done, course.train.size())) return;
  for (const auto& [name, tensor] : style_density(course)) own.at(name).copy_(tensor);
}

/// From Beta(1/2, 1/2).
NamedTensors draw(const Step& step) {
  return {{"share", to_tensor<double>({std::pow(std::sin(std::numbers::pi / 2 * step.lot(0).uniform()), 2)})}};
}

/// Each image is mixed with the one before it.
at::Tensor loss(const State& own, const Step& step) {
  const auto share = step.drawn.at("share").item<double>();
  const at::Tensor& clean = step.pixels();
  const at::Tensor mixed = share * clean + (1 - share) * clean.roll(1, 0);
  const std::vector<at::Tensor> found =
      describe(step.course.lens, at::cat({clean, mixed}).contiguous(at::MemoryFormat::ChannelsLast));
  const at::Tensor density = sem::log_style_density(own, found[0]).exp().view({2, -1}).mean(1);
  const std::vector<at::Tensor> z = linear(own, "head", found[1]).chunk(2);
  const at::Tensor mixup =
      share * step.cross_entropy(z[1]) + (1 - share) * at::cross_entropy_loss(z[1], step.labels().roll(1));
  return 0.5 * step.cross_entropy(z[0]) + 0.5 * mixup + 0.1 * (1 - density[0] + density[1]);
}

/// The embeddings are at unit length. A pretrained network answers outliers weakly, which would put them amid the
/// classes.
State fit(const Fitting& fitting) {
  const at::Tensor both = described(
      sample_of(fitting.train.set, fitting.runtime.seed), fitting.lens, fitting.runtime, "Fitting the densities",
      [&](const at::Tensor& pixels) { return at::cat(describe(fitting.lens, pixels), 1); });
  const int64_t styles = fitting.learned.at("style/mean").size(0);
  State state = sem::fit_style(both.slice(1, 0, styles), fitting.runtime.seed);
  state.merge(sem::fit_features(unit_rows(both.slice(1, styles)), fitting.runtime.seed,
                                std::max<int64_t>(std::ssize(fitting.classes), 10)));
  return state;
}

at::Tensor judge(const State& state, const Lens& lens, const Rows& rows, const Settings& settings) {
  const std::vector<at::Tensor> found = describe(lens, rows.pixels);
  answered(rows, linear(state, "head", found[1]));
  return sem::scores(state, found[0], unit_rows(found[1]), settings);
}

}  // namespace sem_tuned_parts
}  // namespace

Detector sem_tuned() {
  using namespace sem_tuned_parts;
  static const Training training = {
      .start = start, .loss = loss, .draw = draw, .prepare = prepare, .is_separable = false};
  return {.name = "sem-tuned",
          .summary = "sem, after fine-tuning with mixup for a compact style",
          .paper = "arXiv:2204.05306",
          .needs = classifies,
          .parameters = sem::parameters,
          .fit = fit,
          .scorer = judged_by<judge>,
          .training = &training};
}

}  // namespace unseen::ood
