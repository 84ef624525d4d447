#include "unseen/ops/distances.h"

#include <ATen/ops/linalg_vector_norm.h>

#include <cmath>

#include "unseen/core/interrupt.h"

namespace unseen::ops {
namespace {

at::Tensor squared_norms(const at::Tensor& x) { return at::linalg_vector_norm(x, 2, 1).square_(); }

}  // namespace

Centred::Centred(const at::Tensor& x) : rows((x - x[0]).to(at::kFloat).contiguous()) {
  rows.sub_(rows.mean(0));
  const auto [low, high] = rows.aminmax();
  int exponent = 0;
  std::frexp(std::max(-low.item<double>(), high.item<double>()), &exponent);
  unit = std::ldexp(1.0, std::clamp(exponent, -120, 120));
  rows.mul_(1 / unit);
}

DistanceBank::DistanceBank(const at::Tensor& points) : points_(points, squared_norms(points)), count_(points.size(0)) {}

void DistanceBank::for_each(const at::Tensor& queries, const Visitor& visit) const {
  constexpr int64_t block_elements = 2 << 20;

  const int64_t block_rows = std::clamp<int64_t>(block_elements / count_, 126, 504);
  for (int64_t first = 0; first < queries.size(0); first += block_rows) {
    check_interrupt();
    const at::Tensor block = queries.slice(0, first, first + block_rows);
    const at::Tensor distances = points_.dot(block * -2);
    const std::span<const float> values = elements<float>(distances);
    for (int64_t row = 0; const float offset : to_vector<float>(squared_norms(block))) {
      visit(first + row, values.subspan(row * count_, count_), offset);
      ++row;
    }
  }
}

}  // namespace unseen::ops
