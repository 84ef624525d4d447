#include "unseen/commands/layers_report.h"
#include "unseen/core/format.h"
#include "unseen/metrics/pca.h"

namespace unseen {
namespace {

constexpr size_t most_classes = 10;  // As many as there are colours that can be told apart.
constexpr int64_t most_points = 400;
constexpr int64_t thumbnail_side = 64;

/// An even sample of the largest classes, in random order so that no class is drawn on top of the others.
Indices sample_rows(const Catalog& catalog, uint64_t seed) {
  const Indices sizes = histogram(catalog.labels, std::ssize(catalog.classes));
  Indices largest = first_indices(std::ssize(sizes));
  std::ranges::stable_sort(largest, std::greater(), [&](int64_t label) { return sizes[label]; });
  largest.resize(std::min(largest.size(), most_classes));
  Indices rows = Selection{gathered(catalog.classes, largest), most_points / std::ssize(largest)}.rows(catalog, seed);
  Random(seed, "scatter").shuffle(rows);
  return rows;
}

}  // namespace

Scatter pca_scatter(const Features& features, const ScoredClasses& part, const Dataset* data, const Context& context) {
  const Indices rows = sample_rows(part.catalog, context.runtime.seed);
  const Catalog shown = part.catalog.subset(rows);
  Scatter scatter = {
      .id = "pca",
      .title = "The first two principal components of each layer",
      .caption = sformat(
          "Fitted to the {} shown, from {}, with each axis stretched to fit. Two "
          "components show only part of what the scores measure.",
          counted(shown.size(), "image"),
          shown.classes == part.catalog.classes ? "every class" : sformat("the {} largest classes", most_classes)),
      .classes = shown.classes,
      .labels = shown.labels,
      .names = shown.names,
      .panels = std::vector<Scatter::Panel>(features.layers.size()),
      .first_shown = part.scores.ranked().ranking.best};
  if (data != nullptr) scatter.thumbnails = context.thumbnails(*data, shown.names, thumbnail_side);

  const at::Tensor feature_rows = to_tensor(gathered(part.rows, rows));
  context.runtime.for_each(std::ssize(features.layers), [&](int64_t i) {
    const LayerFeatures& layer = features.layers[i];
    const auto [points, explained] = project_2d(layer.values.index_select(0, feature_rows));
    const std::string detail = explained[0] == 0 ? "the same for every image"
                                                 : percent(explained[0] + explained[1], 0) + " of the variance shown";
    scatter.panels[i] = {layer.name, layer.description + " · " + detail, points};
  });
  // The sign of a component is arbitrary. Following the layer before keeps the picture from flipping.
  for (size_t i = 1; i < scatter.panels.size(); ++i) {
    at::Tensor& points = scatter.panels[i].points;
    points = points * ((points * scatter.panels[i - 1].points).sum(0).ge(0).to(at::kFloat) * 2 - 1);
  }
  return scatter;
}

}  // namespace unseen
