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

std::vector<Scatter::Panel> project(const std::vector<LayerFeatures>& layers, const Runtime& runtime) {
  std::vector<Scatter::Panel> panels(layers.size());
  runtime.for_each(std::ssize(layers), [&](int64_t i) {
    const auto [points, explained] = project_2d(layers[i].values);
    const std::string detail = explained[0] == 0 ? "the same for every image"
                                                 : percent(explained[0] + explained[1], 0) + " of the variance shown";
    const std::string& description = layers[i].description;
    panels[i] = {layers[i].name, description.empty() ? detail : description + " · " + detail, points};
  });
  // The sign of a component is arbitrary. Following the layer before keeps the picture from flipping.
  for (size_t i = 1; i < panels.size(); ++i) {
    at::Tensor& points = panels[i].points;
    points = points * ((points * panels[i - 1].points).sum(0).ge(0).to(at::kFloat) * 2 - 1);
  }
  return panels;
}

}  // namespace

Section scatter_section(const Features& features, const ScoredClasses& part, const std::shared_ptr<Dataset>& data,
                        const Runtime& runtime) {
  const Indices rows = sample_rows(part.catalog, runtime.seed);
  const Catalog shown = part.catalog.subset(rows);
  const Scatter empty = {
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

      .first_shown = part.scores.ranked().ranking.best};
  std::vector<LayerFeatures> layers = features.layers;
  const at::Tensor feature_rows = to_tensor(gathered(part.rows, rows));
  for (LayerFeatures& layer : layers) layer.values = layer.values.index_select(0, feature_rows);

  Section section = {"What each layer sees",
                     "Drag the slider to follow the images through the network, and point at a class to pick it out."};
  section.later = [=] {
    Scatter scatter = empty;
    scatter.panels = project(layers, runtime);
    if (data) scatter.thumbnails = thumbnails(*data, scatter.names, thumbnail_side, runtime);
    return std::vector<Block>{scatter};
  };
  return section;
}

}  // namespace unseen
