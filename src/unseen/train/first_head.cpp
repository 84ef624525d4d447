#include "unseen/train/first_head.h"

#include "unseen/metrics/probe.h"
#include "unseen/ops/norm.h"

namespace unseen {

Indices balanced_rows(const Indices& labels, int64_t total, int64_t least) {
  Indices taken(std::ranges::max(labels) + 1);
  const int64_t enough = std::max(least, total / std::ssize(taken));
  return indices_where(std::ssize(labels), [&](int64_t row) { return taken[labels[row]]++ < enough; });
}

at::Tensor cosine_head(const at::Tensor& embeddings, const Indices& labels, double c) {
  return logistic_regression(ops::unit_rows(embeddings) / head_temperature, labels, std::ranges::max(labels) + 1, c,
                             /*has_bias=*/false)
      .first;
}

double mean_length(const at::Tensor& embeddings) {
  return std::max(embeddings.square().sum(1).sqrt().mean().item<double>(), 1e-12);
}

}  // namespace unseen
