#include "unseen/metrics/geometry.h"

#include <ATen/ops/pdist.h>

#include <cmath>
#include <unordered_set>

#include "unseen/ops/distances.h"

namespace unseen {
namespace {

at::Tensor distinct_rows(const at::Tensor& x) {
  const std::string_view bytes = bytes_of(x);
  const size_t size = bytes.size() / x.size(0);
  std::unordered_set<std::string_view> known;
  return x.index_select(0, to_tensor(indices_where(x.size(0), [&](int64_t row) {
                          return known.insert(bytes.substr(row * size, size)).second;
                        })));
}

}  // namespace

double cdnv(const at::Tensor& x, const Labels& labels) {
  constexpr int64_t block = 2048;
  const at::Tensor classes = to_tensor(labels.classes);
  const at::Tensor sizes = to_tensor(labels.class_sizes());
  const at::Tensor centres = class_sums(x, labels) / sizes.unsqueeze(1);
  const at::Tensor squares = centres.new_zeros({labels.class_count});
  for (int64_t first = 0; first < labels.size(); first += block) {
    const at::Tensor own = classes.slice(0, first, first + block);
    squares.index_add_(0, own, centres.index_select(0, own).sub_(x.slice(0, first, first + block)).square_().sum(1));
  }
  const std::vector<double> variances = to_vector<double>(squares / sizes);
  const std::vector<double> distances = to_vector<double>(at::pdist(centres));
  double total = 0;
  for (size_t a = 0, pair = 0; a < variances.size(); ++a) {
    for (size_t b = a + 1; b < variances.size(); ++b)
      total += (variances[a] + variances[b]) / (2 * std::pow(distances[pair++], 2));
  }
  return total / static_cast<double>(distances.size());
}

double intrinsic_dimension(const at::Tensor& x) {
  const at::Tensor distinct = distinct_rows(x.contiguous());
  const int64_t count = distinct.size(0);
  if (count < 3) return NAN;
  const at::Tensor points = ops::Centred(distinct).rows;
  // Distances from dot products find the nearest rows, but are too rough for their ratio.
  const int64_t candidates = std::min<int64_t>(count, 6);
  const Indices all = first_indices(count);
  Indices nearest(candidates);
  double total = 0;
  ops::DistanceBank(points).for_each(points, [&](int64_t query, std::span<const float> row, float /*offset*/) {
    std::ranges::partial_sort_copy(all, nearest, [&](int64_t a, int64_t b) { return row[a] < row[b]; });
    const at::Tensor offsets = distinct.index_select(0, to_tensor(nearest)).to(at::kDouble).sub_(distinct[query]);
    std::vector<double> squares = to_vector<double>(offsets.square_().sum(1));
    std::erase(squares, 0);
    std::ranges::sort(squares);
    total += squares.size() < 2 ? NAN : std::log(squares[1] / squares[0]) / 2;
  });
  return static_cast<double>(count) / total;
}

}  // namespace unseen
