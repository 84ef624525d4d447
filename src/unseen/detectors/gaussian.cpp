// Mahalanobis distances.

#include "unseen/detectors/gaussian.h"

#include <ATen/ops/linear.h>

#include "unseen/metrics/mixture.h"

namespace unseen::ood {
namespace {

/// The inverse covariance times each class's offset, [classes, width].
at::Tensor normals_of(const Moments& moments) {
  return moments.offsets.mm(moments.whitening().t()).mm(moments.whitening());
}

/// Each class's squared distance, less the part that all share.
at::Tensor own_parts(const at::Tensor& along, const at::Tensor& normals, const at::Tensor& offsets) {
  return (normals * offsets).sum(1) - 2 * along;
}

template <bool OfUnitRows>
at::Tensor read(const Rows& rows) {
  return OfUnitRows ? unit_rows(rows.h.to(at::kDouble)) : rows.h.to(at::kDouble);
}

State fit_nearest(const Fitting& fitting) { return ClassGaussians::fit(*fitting.moments); }

template <bool OfUnitRows>
Scorer nearest(const State& state, const Lens& /*lens*/) {
  return [gaussians = ClassGaussians(state)](const Rows& rows, const Settings& /*settings*/) {
    return gaussians.distance(read<OfUnitRows>(rows)).unsqueeze(1);
  };
}

/// The covariance of all rows is the shared one plus that of the class means. By Woodbury's identity the distance under
/// it therefore differs from the shared part only along the normals, and no product with a full matrix is needed.
State fit_relative(const Fitting& fitting) {
  const Moments& moments = *fitting.moments;
  const at::Tensor normals = normals_of(moments);
  const at::Tensor roots = moments.shares.sqrt();
  const at::Tensor between = normals.mm(moments.offsets.t()) * roots.outer(roots);
  return {{"mean", moments.mean},
          {"offsets", moments.offsets},
          {"normals", normals},
          {"background", whitening_of(between, 1) * roots}};
}

template <bool OfUnitRows>
Scorer relative(const State& state, const Lens& /*lens*/) {
  return [state](const Rows& rows, const Settings& /*settings*/) {
    const at::Tensor along = (read<OfUnitRows>(rows) - state.at("mean")).mm(state.at("normals").t());
    return (own_parts(along, state.at("normals"), state.at("offsets")).amin(1) +
            along.mm(state.at("background").t()).square().sum(1))
        .unsqueeze(1);
  };
}

}  // namespace

State ClassGaussians::fit(const Moments& moments, const std::string& prefix) {
  return {{prefix + "mean", moments.mean},
          {prefix + "offsets", moments.offsets},
          {prefix + "normals", normals_of(moments)},
          {prefix + "whitening", moments.whitening().to(at::kFloat)}};
}

ClassGaussians::ClassGaussians(const State& state, const std::string& prefix)
    : mean_(state.at(prefix + "mean")),
      offsets_(state.at(prefix + "offsets")),
      normals_(state.at(prefix + "normals")),
      whitening_(state.at(prefix + "whitening")),
      packed_(whitening_) {}

at::Tensor ClassGaussians::distance(const at::Tensor& h) const {
  const at::Tensor centred = h - mean_;
  const at::Tensor classes = own_parts(centred.detach().mm(normals_.t()), normals_, offsets_).argmin(1);
  const at::Tensor apart = (centred - offsets_.index_select(0, classes)).to(at::kFloat);
  return (h.requires_grad() ? at::linear(apart, whitening_) : packed_.dot(apart)).to(at::kDouble).square().sum(1);
}

std::vector<Detector> gaussian_detectors() {
  return {{"mds",
           "the Mahalanobis distance to the nearest class",
           "arXiv:1807.03888",
           {.moments = true},
           nullptr,
           fit_nearest,
           nearest<false>},
          {"rmds",
           "mds, less the distance under one Gaussian for all classes",
           "arXiv:2106.09022",
           {.labels = true, .moments = true},
           nullptr,
           fit_relative,
           relative<false>,
           false,
           /*turn=*/2},
          {"mahalanobis++",
           "mds on features of unit length",
           "arXiv:2505.18032",
           {.unit_moments = true},
           nullptr,
           fit_nearest,
           nearest<true>},
          {"rmds++",
           "rmds on features of unit length",
           "arXiv:2505.18032",
           {.labels = true, .unit_moments = true},
           nullptr,
           fit_relative,
           relative<true>,
           false,
           /*turn=*/2}};
}

}  // namespace unseen::ood
