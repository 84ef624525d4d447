#include "unseen/detectors/trained/course.h"

#include <ATen/ops/cat.h>

#include "unseen/core/random.h"
#include "unseen/detectors/trained/outputs.h"
#include "unseen/train/first_head.h"

namespace unseen::ood {

Course::Course(const Material& material, Lens untrained, bool keeps_head, Runtime runtime)
    : train(material.train), lens(std::move(untrained)), runtime(std::move(runtime)) {
  const std::set<int64_t> present(train.labels.begin(), train.labels.end());
  outputs.assign(present.begin(), present.end());
  classes = gathered(material.classes, outputs);
  train.labels = places_in(outputs, train.labels);

  sample = sample_of(train, this->runtime.seed);
  const std::vector<PooledLayer> layers = pooled_layers(lens.model->info(), {});
  const at::Tensor all = described(sample, lens, this->runtime, "Preparing to train", [&](const at::Tensor& pixels) {
    return at::cat(vectors_of(lens, pixels, layers), 1);
  });
  for (int64_t first = 0; const PooledLayer& layer : layers) {
    const LayerInfo& info = layer.info();
    features[info.name] = all.narrow(1, std::exchange(first, first + info.width), info.width).contiguous();
    require_finite(features[info.name], info.name, gathered(sample.features->catalog.names, sample.rows));
  }
  if (classes.empty()) return;
  const Head& own = material.lens.head;
  // With a new head, some models scale or normalise their embedding otherwise.
  const at::Tensor read = Reader{sample, material.lens, material.lens.embedding}.rows({0}).h[0];
  const bool reads_alike =
      read.size(0) == width() && (read - embeddings()[0]).norm().le(0.05 * read.norm()).item<bool>();
  head = keeps_head && own.is_linear() && reads_alike ? ops::Affine{own.weight().index_select(0, to_tensor(outputs)),
                                                                    own.bias().index_select(0, to_tensor(outputs))}
                                                      : fitted_head(embeddings(), sample.labels);
}

at::Tensor Course::class_means() const {
  return embeddings().new_zeros({class_count(), width()}).index_add_(0, labels(), embeddings()) /
         labels().bincount().unsqueeze(1);
}

ops::Affine fitted_head(const at::Tensor& features, const Indices& labels) {
  // A head that fits its few images closely is less accurate on others, and sure of itself on outliers too.
  constexpr double c = 1.0 / 64;
  const at::Tensor weight = cosine_head(features, labels, c) / (mean_length(features) * head_temperature);
  return {weight, weight.new_zeros({weight.size(0)})};
}

Examples sample_of(const Examples& set, uint64_t seed) {
  Indices order = first_indices(set.size());
  Random(seed, "sample to start from").shuffle(order);
  const Indices labels = set.labels.empty() ? Indices(set.size()) : gathered(set.labels, order);
  Indices places = gathered(order, balanced_rows(labels, /*total=*/2000, /*least=*/10));
  std::ranges::sort(places);
  return set.subset(places);
}

at::Tensor described(const Examples& set, const Lens& lens, const Runtime& runtime, const std::string& task,
                     const std::function<at::Tensor(const at::Tensor&)>& describe) {
  return Reader{set, lens, "", /*with_logits=*/false, /*with_images=*/true}.map(
      runtime, task, [&](const Rows& rows) { return describe(rows.pixels).cpu(); }, runtime.ranks);
}

}  // namespace unseen::ood
