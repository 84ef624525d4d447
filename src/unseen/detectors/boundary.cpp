// Detectors that place the features relative to the predicted class.

#include <ATen/ops/where.h>

#include "unseen/detectors/detector.h"

namespace unseen::ood {
namespace {

State fit_patterns(const Fitting& fitting) {
  const ClassMeans patterns(fitting.train, fitting.lens.head.size(), [](const Rows& rows) {
    const at::Tensor right = (rows.z.argmax(1) == rows.labels()).nonzero().squeeze(1);
    return std::pair(rows.h.index_select(0, right), rows.labels().index_select(0, right));
  });
  fitting.note_empty(patterns.counts,
                     "she takes the mean of all classes for those with no correctly classified training image");
  return {{"patterns", at::where(patterns.counts.unsqueeze(1) > 0, patterns.means, mean_row(fitting.train))}};
}

Scorer hopfield(const State& state, const Lens& /*lens*/) {
  return [patterns = state.at("patterns")](const Rows& rows, const Settings& /*settings*/) {
    return -(rows.h * patterns.index_select(0, rows.z.argmax(1))).sum(1, /*keepdim=*/true);
  };
}

State fit_mean(const Fitting& fitting) { return {{"mean", mean_row(fitting.train)}}; }

Scorer boundary_distance(const State& state, const Lens& lens) {
  const at::Tensor weight = lens.head.weight() - lens.head.weight().mean(0);
  const ops::RowBank rivals(weight * -2, weight.square().sum(1));
  return [mean = state.at("mean"), weight, rivals](const Rows& rows, const Settings& settings) {
    const at::Tensor own = weight.index_select(0, rows.z.argmax(1));
    const at::Tensor apart = (rivals.dot(own) + own.square().sum(1, /*keepdim=*/true)).clamp_min(0).sqrt();
    const at::Tensor sum = ((rows.z.amax(1, /*keepdim=*/true) - rows.z) / apart).nan_to_num(0, 0).sum(1);
    return each(settings, [&](const Setting& setting) {
      return -sum / (rows.h - mean * setting.at("centred")).norm(2, 1).clamp_min(1e-30);
    });
  };
}

Scorer collapse(const State& state, const Lens& lens) {
  return [mean = state.at("mean"), &lens](const Rows& rows, const Settings& settings) {
    const at::Tensor own = lens.head.weight().index_select(0, rows.z.argmax(1));
    const at::Tensor along = (unit_rows(rows.h - mean) * own).sum(1);
    const at::Tensor length = rows.h.abs().sum(1);
    return each(settings, [&](const Setting& setting) { return -along - setting.at("alpha") * length; });
  };
}

std::vector<Parameter> fdbd_grid(const Sizes& /*sizes*/) { return {{"centred", 1, {1, 0}, 0, 1, /*is_whole=*/true}}; }
std::vector<Parameter> nci_grid(const Sizes& /*sizes*/) { return {{"alpha", 1e-4, {1e-4, 1e-3, 1e-2, 0.1}}}; }

}  // namespace

std::vector<Detector> boundary_detectors() {
  return {{"she",
           "the product with the predicted class's mean features",
           "Zhang et al., ICLR 2023",
           {.logits = true, .labels = true},
           nullptr,
           fit_patterns,
           hopfield},
          {"fdbd",
           "the distance to the decision boundaries",
           "arXiv:2312.11536",
           {.weights = true},
           fdbd_grid,
           fit_mean,
           boundary_distance},
          {"nci",
           "the nearness to the predicted class's weights",
           "arXiv:2311.01479",
           {.weights = true},
           nci_grid,
           fit_mean,
           collapse}};
}

}  // namespace unseen::ood
