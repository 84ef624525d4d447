#include "unseen/metrics/coreset.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/minimum.h>

#include "unseen/ops/matmul.h"

namespace unseen {
namespace {

/// Distances only fall, so while the best of the few farthest rows is no nearer than all the others were, it is the
/// next of the greedy choice. The others then catch up in one product, where each step alone would read all rows.
Indices next_centres(const at::Tensor& x, const at::Tensor& distances, int64_t most) {
  constexpr int64_t shortlist = 1024;
  const auto [top, rows] = distances.topk(std::min(shortlist, x.size(0)));
  const at::Tensor points = x.index_select(0, rows);
  const at::Tensor norms = points.square().sum(1);
  const at::Tensor between = ops::RowBank(points, norms).dot(points * -2).add_(norms.unsqueeze(1));
  const std::span<float> left = elements<float>(top);
  const float bound = std::max(left.back(), std::numeric_limits<float>::min());
  Indices chosen;
  while (std::ssize(chosen) < most) {
    const int64_t best = std::ranges::max_element(left) - left.begin();
    if (left[best] < bound) break;
    chosen.push_back(elements<int64_t>(rows)[best]);
    std::ranges::transform(left, elements<float>(between).subspan(best * left.size(), left.size()), left.begin(),
                           [](float a, float b) { return std::min(a, b); });
    left[best] = 0;
  }
  return chosen;
}

}  // namespace

Indices coreset(const at::Tensor& x, int64_t count, const Runtime& runtime) {
  constexpr int64_t block = 1008;
  const at::Tensor norms = at::linalg_vector_norm(x, 2, 1).square_();
  const at::Tensor distances = norms.new_full(norms.sizes(), HUGE_VALF);
  Progress progress(runtime.progress, {.task = "Choosing the coreset", .unit = "point", .total = count});
  Indices chosen;
  for (Indices fresh = {norms.argmax().item<int64_t>()}; !fresh.empty();
       fresh = next_centres(x, distances, count - std::ssize(chosen))) {
    const at::Tensor rows = to_tensor(fresh);
    const ops::RowBank centres(x.index_select(0, rows) * -2, norms.index_select(0, rows));
    runtime.for_each((x.size(0) + block - 1) / block, [&](int64_t job) {
      const auto part = [&](const at::Tensor& all) { return all.slice(0, job * block, (job + 1) * block); };
      part(distances).copy_(at::minimum(part(distances), centres.dot(part(x)).amin(1).add_(part(norms))));
    });
    distances.index_fill_(0, rows, 0);
    chosen.insert(chosen.end(), fresh.begin(), fresh.end());
    progress.advance(std::ssize(fresh));
  }
  return chosen;
}

}  // namespace unseen
