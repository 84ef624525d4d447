#include "unseen/metrics/cka.h"

#include <cmath>

#include "unseen/core/random.h"
#include "unseen/ops/matmul.h"

namespace unseen {
namespace {

/// The Gram matrix, centred so that the sum of the products of two such is a multiple of the unbiased HSIC (Szekely and
/// Rizzo 2014).
at::Tensor centred_gram(const at::Tensor& x) {
  const auto n = static_cast<double>(x.size(0));
  at::Tensor rows = x - x[0];
  rows.sub_(rows.mean(0));
  const at::Tensor gram = ops::RowBank(rows).dot(rows).fill_diagonal_(0);
  const at::Tensor sums = gram.sum(1) / (n - 2);
  return gram.sub_(sums).sub_(sums.unsqueeze(1)).add_(sums.sum() / (n - 1)).fill_diagonal_(0);
}

}  // namespace

at::Tensor linear_cka(const std::vector<at::Tensor>& layers, const Runtime& runtime) {
  constexpr int64_t most_rows = 1024;
  const int64_t count = std::ssize(layers);
  Indices order = first_indices(layers.front().size(0));
  at::Tensor hsic = at::empty({count, count}, at::kDouble).zero_();
  if (order.size() < 4) return hsic.fill_(NAN);
  Random(runtime.seed, "cka").shuffle(order);
  for (const at::Tensor& rows : to_tensor(order).tensor_split((std::ssize(order) + most_rows - 1) / most_rows)) {
    const at::Tensor grams = at::empty({count, rows.numel() * rows.numel()}, at::kFloat);
    runtime.for_each(count,
                     [&](int64_t i) { grams[i].copy_(centred_gram(layers[i].index_select(0, rows)).flatten()); });
    for (const at::Tensor& part : grams.split(1 << 14, 1)) hsic.addmm_(part.to(at::kDouble), part.to(at::kDouble).t());
  }
  const at::Tensor lengths = hsic.diagonal().sqrt();
  return hsic / lengths / lengths.unsqueeze(1);
}

}  // namespace unseen
