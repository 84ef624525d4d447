#include "unseen/data/clouds/cloud.h"

namespace unseen {

Matrix Matrix::rotation(const Point& angles) {
  const Point sin = {std::sin(angles.x), std::sin(angles.y), std::sin(angles.z)};
  const Point cos = {std::cos(angles.x), std::cos(angles.y), std::cos(angles.z)};
  const Matrix about_x = {{{{1, 0, 0}, {0, cos.x, -sin.x}, {0, sin.x, cos.x}}}};
  const Matrix about_y = {{{{cos.y, 0, sin.y}, {0, 1, 0}, {-sin.y, 0, cos.y}}}};
  Matrix all = {{{{cos.z, -sin.z, 0}, {sin.z, cos.z, 0}, {0, 0, 1}}}};
  for (Point& row : all.rows) row = about_x(about_y(row));
  return all;
}

void normalise_cloud(const at::Tensor& cloud, float radius) {
  const std::span<Point> points = points_of(cloud);
  const Point first = points.front();
  Point sum;
  for (const Point& point : points) sum = sum + (point - first);
  const Point mean = first + sum * (1 / static_cast<float>(points.size()));
  float farthest = 0;
#pragma omp simd reduction(max : farthest)
  for (size_t i = 0; i < points.size(); ++i) {  // NOLINT(modernize-loop-convert): OpenMP needs the index.
    points[i] = points[i] - mean;
    farthest = std::max(farthest, points[i].square());
  }
  if (farthest == 0) throw Error("", "all its points are in one place", "replace or remove it");
  const float factor = radius / std::sqrt(farthest);
  for (float& value : elements<float>(cloud)) value *= factor;
}

Indices some_of(int64_t total, int64_t count, QuickRandom& random) {
  Indices order = first_indices(total);
  for (int64_t i = 0; i < count; ++i) std::swap(order[i], order[i + random.below(total - i)]);
  order.resize(count);
  return order;
}

at::Tensor shuffled(const at::Tensor& cloud, int64_t count, QuickRandom& random) {
  at::Tensor result = new_cloud(count);
  std::ranges::transform(some_of(cloud.size(0), count, random), points_of(result).begin(),
                         [points = points_of(cloud)](int64_t i) { return points[i]; });
  return result;
}

std::vector<float> squares_from(std::span<const Point> points, Point centre) {
  std::vector<float> squares(points.size());
  std::ranges::transform(points, squares.begin(), [centre](const Point& point) { return (point - centre).square(); });
  return squares;
}

at::Tensor as_picture(const at::Tensor& sample) {
  if (!is_cloud(sample)) return sample;
  constexpr int side = 192;
  constexpr float reach = 1.05F;
  constexpr Point near = {16, 56, 140};
  constexpr Point far = {170, 215, 235};
  const Matrix turn = Matrix::rotation({0, -0.65F, 0});
  const Matrix tilt = Matrix::rotation({-0.4F, 0, 0});
  const at::Tensor seen = moved(sample, [&](const Point& point) { return tilt(turn(point)) * (1 / reach); });
  std::ranges::sort(points_of(seen), {}, &Point::z);

  at::Tensor picture = at::empty({side, side, 3}, at::kByte).fill_(255);
  const std::span<uint8_t> levels = elements<uint8_t>(picture);
  for (const Point& point : points_of(seen)) {
    if (std::max(std::abs(point.x), std::abs(point.y)) > 0.98F) continue;
    const auto column = static_cast<int>((1 + point.x) * side / 2);
    const auto row = static_cast<int>((1 - point.y) * side / 2);
    const Point colour = far + (near - far) * std::clamp(0.5F + 0.7F * point.z, 0.0F, 1.0F);
    for (const int offset : {-side, -1, 0, 1, side}) {
      for (size_t at = 3 * static_cast<size_t>(row * side + column + offset);
           const float level : {colour.x, colour.y, colour.z})
        levels[at++] = static_cast<uint8_t>(level);
    }
  }
  return picture;
}

}  // namespace unseen
