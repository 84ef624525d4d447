#include "unseen/metrics/drift.h"

#include <cmath>

namespace unseen {
namespace {

std::optional<double> relative_to(const at::Tensor& clean, double squared_distance) {
  const at::Tensor centred = (clean - clean[0]).to(at::kDouble);
  const double usual = clean.size(0) > 1 ? 2 * centred.var(at::IntArrayRef{0}).sum().item<double>() : 0;
  return usual > 0 ? std::optional(std::sqrt(std::max(squared_distance, 0.0) / usual)) : std::nullopt;
}

}  // namespace

std::optional<double> paired_drift(const at::Tensor& clean, const at::Tensor& shifted) {
  return relative_to(clean, (shifted - clean).to(at::kDouble).square().sum(1).mean().item<double>());
}

std::optional<double> class_drift(const at::Tensor& clean, const at::Tensor& shifted, const Labels& labels) {
  const at::Tensor classes = to_tensor(labels.classes);
  const at::Tensor sizes = to_tensor(labels.class_sizes()).to(at::kDouble).unsqueeze(1);
  const at::Tensor noise_shares = (sizes * (sizes - 1)).reciprocal().index_select(0, classes);
  double noise = 0;
  const auto means_of = [&](const at::Tensor& x) {
    at::Tensor means = class_sums(x, labels) / sizes;
    noise += ((x - means.index_select(0, classes)).square() * noise_shares).sum().item<double>();
    return means;
  };
  const auto squares = (means_of(clean) - means_of(shifted)).square().sum().item<double>();
  return relative_to(clean, (squares - noise) / static_cast<double>(labels.class_count));
}

std::vector<double> domain_gaps(const at::Tensor& accuracies) {
  const at::Tensor own = accuracies.diagonal();
  return to_vector<double>(own - (accuracies.sum(1) - own) / (accuracies.size(0) - 1));
}

}  // namespace unseen
