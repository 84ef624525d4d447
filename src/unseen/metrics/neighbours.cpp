#include "unseen/metrics/neighbours.h"

#include "unseen/ops/distances.h"

namespace unseen {

std::vector<std::vector<Neighbour>> nearest_rows(const at::Tensor& queries, const at::Tensor& points, int64_t k,
                                                 const Runtime& runtime) {
  constexpr int64_t block = 504;
  const bool is_own = queries.is_same(points);
  const ops::DistanceBank bank(points);
  std::vector<std::vector<Neighbour>> found(queries.size(0));
  runtime.for_each((queries.size(0) + block - 1) / block, [&](int64_t job) {
    const auto keep_nearest = [&](int64_t place, std::span<const float> distances, float offset) {
      const int64_t query = job * block + place;
      std::vector<Neighbour>& heap = found[query];
      float farthest = HUGE_VALF;
      for (int32_t row = 0; row < std::ssize(distances); ++row) {
        if (distances[row] >= farthest || (is_own && row == query)) continue;
        if (std::ssize(heap) == k) {
          std::ranges::pop_heap(heap);
          heap.pop_back();
        }
        heap.push_back({distances[row], row});
        std::ranges::push_heap(heap);
        if (std::ssize(heap) == k) farthest = heap.front().distance;
      }
      std::ranges::sort_heap(heap);
      for (Neighbour& neighbour : heap) neighbour.distance = std::max(neighbour.distance + offset, 0.0F);
    };
    bank.for_each(queries.slice(0, job * block, (job + 1) * block), keep_nearest);
  });
  return found;
}

}  // namespace unseen
