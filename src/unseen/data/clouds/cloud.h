#pragma once

#include <array>

#include "unseen/core/random.h"
#include "unseen/core/tensor.h"

/// A point cloud is a contiguous fp32 tensor, [points, 3], with y upwards. It stands wherever an image would.
namespace unseen {

inline bool is_cloud(const at::Tensor& sample) { return sample.dim() == 2; }

struct Point {
  float x = 0;
  float y = 0;
  float z = 0;

  Point operator+(const Point& other) const { return {x + other.x, y + other.y, z + other.z}; }
  Point operator-(const Point& other) const { return {x - other.x, y - other.y, z - other.z}; }
  Point operator*(const Point& other) const { return {x * other.x, y * other.y, z * other.z}; }
  Point operator*(float factor) const { return {x * factor, y * factor, z * factor}; }
  /// Of the length.
  float square() const { return x * x + y * y + z * z; }
};

/// Each coordinate is drawn for itself.
inline Point point_between(double low, double high, QuickRandom& random) {
  const auto draw = [&] { return static_cast<float>(random.between(low, high)); };
  return {draw(), draw(), draw()};
}

/// It multiplies points from the right.
struct Matrix {
  /// Rz Ry Rx, by those angles in radians.
  static Matrix rotation(const Point& angles);

  Point operator()(const Point& point) const { return rows[0] * point.x + rows[1] * point.y + rows[2] * point.z; }

  std::array<Point, 3> rows;
};

inline std::span<Point> points_of(const at::Tensor& cloud) {
  return {reinterpret_cast<Point*>(elements<float>(cloud).data()), static_cast<size_t>(cloud.size(0))};
}

inline at::Tensor new_cloud(int64_t points) { return at::empty({points, 3}, at::kFloat); }

/// The cloud of `change(point)`.
template <class Change>
at::Tensor moved(const at::Tensor& cloud, Change change) {
  at::Tensor result = new_cloud(cloud.size(0));
  std::ranges::transform(points_of(cloud), points_of(result).begin(), change);
  return result;
}

/// In place: its mean goes to the origin, and its farthest point to that distance. Throws if it is all in one place.
void normalise_cloud(const at::Tensor& cloud, float radius = 1);

/// That many of the numbers below `total`, in a random order.
Indices some_of(int64_t total, int64_t count, QuickRandom& random);
/// That many of its points, in a random order.
at::Tensor shuffled(const at::Tensor& cloud, int64_t count, QuickRandom& random);

/// The square of each point's distance from `centre`.
std::vector<float> squares_from(std::span<const Point> points, Point centre);

/// An image as it is; or a drawing of a cloud, 8-bit [side, side, 3], in which the unit ball fits.
at::Tensor as_picture(const at::Tensor& sample);

}  // namespace unseen
