// Unsupervised dual grouping (Yang et al. 2021): outlier exposure, but an "outlier" that clusters with one class takes
// its label, and a second head learns the clusters.

#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/where.h>

#include "unseen/core/format.h"
#include "unseen/detectors/trained/lesson.h"
#include "unseen/metrics/kmeans.h"
#include "unseen/metrics/pca.h"
#include "unseen/train/parameters.h"

namespace unseen::ood {
namespace {
namespace udg_parts {

constexpr double purity = 0.8;

State start(const Course& course, Random& random) {
  const int64_t images = course.train.size() + course.others.size();
  const auto clusters = static_cast<int64_t>(course.setting.at("clusters"));
  State state = with_head(course, random);
  add_linear(state, "training.grouping", course.width(), clusters, random);
  state.insert({{"training.clusters", to_tensor(Indices(images))},
                {"training.labels", to_tensor(Indices(images))},
                {"training.balance", to_tensor(std::vector<float>(clusters))}});
  return state;
}

/// Of the training images and then the outliers, as the network now sees them.
at::Tensor find_clusters(const Course& course, int64_t count, uint64_t seed) {
  const auto of = [&](const Examples& set) {
    return described(set, course.lens, course.runtime, "Describing images for udg to cluster",
                     [&](const at::Tensor& x) { return embed(course.lens, x); });
  };
  const at::Tensor x = at::cat({of(course.train), of(course.others)}).nan_to_num_();
  const auto [axes, variances] = principal_axes(x.sub_(x.mean(0)), 256, /*rounds=*/2);
  const at::Tensor whitened = x.mm(axes.t()) / (variances + 1e-6 * variances[0] + 1e-30).sqrt();
  return to_tensor(kmeans(unit_rows(whitened), count, /*restarts=*/1, seed).front().clusters);
}

void prepare(const State& own, const Course& course, int64_t done) {
  if (!course.starts_epoch(done, std::max(course.train.size(), course.others.size()))) return;
  const int64_t count = own.at("training.balance").size(0);
  const std::string purpose = sformat("clusters {}", done);
  const at::Tensor clusters = find_clusters(course, count, derive_seed(course.runtime.seed, purpose));
  const at::Tensor labels = to_tensor(course.train.labels);
  const at::Tensor sizes = clusters.bincount({}, count).clamp_min(1);
  const at::Tensor cells = clusters.slice(0, 0, labels.size(0)) * course.class_count() + labels;
  const auto [votes, winners] = cells.bincount({}, count * course.class_count()).view({count, -1}).max(1);
  const at::Tensor verdicts = at::where(votes.to(at::kDouble) / sizes > purity, winners, no_label);
  own.at("training.clusters").copy_(clusters);
  own.at("training.labels").copy_(at::cat({labels, verdicts.take(clusters.slice(0, labels.size(0)))}));
  own.at("training.balance").copy_(sizes.rsqrt());
  Random random(course.runtime.seed, purpose);
  const auto [weight, bias] = new_layer(course.width(), count, random, at::kCPU);
  own.at("training.grouping.weight").copy_(weight);
  own.at("training.grouping.bias").copy_(bias);
}

at::Tensor loss(const State& own, const Step& step) {
  const at::Tensor rows = at::cat({step.rows(0), step.rows(1) + step.course.train.size()});
  const at::Tensor labels = own.at("training.labels").take(rows);
  const at::Tensor h = step.embeddings();
  const at::Tensor z = linear(own, "head", h);
  const at::Tensor is_outlier = labels == no_label;
  return at::cross_entropy_loss(z, labels, {}, at::Reduction::Mean, /*ignore_index=*/no_label) +
         0.5 * (certainty(z) * is_outlier).sum() / is_outlier.sum().clamp_min(1) +
         0.1 * at::cross_entropy_loss(linear(own, "training.grouping", h), own.at("training.clusters").take(rows),
                                      own.at("training.balance"));
}

/// The paper has 1,000 clusters for 50,000 labelled images.
std::vector<Parameter> parameters(const Sizes& sizes) {
  const auto rows = static_cast<double>(sizes.rows);
  const double usual = std::min({std::max(std::floor(rows / 50), static_cast<double>(sizes.outputs)), 1000.0, rows});
  return {for_training("clusters", usual, 1, rows, /*is_whole=*/true)};
}

}  // namespace udg_parts
}  // namespace

Detector udg() {
  using namespace udg_parts;
  static const Training training = {
      .start = start, .loss = loss, .prepare = prepare, .second = Training::Second::others, .is_separable = false};
  return {.name = "udg",
          .summary = "oe, sparing the outliers that cluster with a known class",
          .paper = "arXiv:2108.11941",
          .needs = {.labels = true, .images = true, .exposure = true},
          .parameters = parameters,
          .scorer = judged_by<head_doubt>,
          .training = &training};
}

}  // namespace unseen::ood
