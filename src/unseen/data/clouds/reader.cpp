#include "unseen/data/clouds/reader.h"

#include <numeric>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"
#include "unseen/data/recipe.h"
#include "unseen/formats/shape.h"

namespace unseen {
namespace {

constexpr int64_t most_points = largest_input_side;

/// Within 1 of the origin, so that fp32 holds a survey's coordinates as well as a toy's.
at::Tensor vertices_of(const Shape& shape) {
  const std::array<double, 3>& origin = shape.vertices[shape.triangles.empty() ? 0 : shape.triangles[0][0]];
  double reach = std::numeric_limits<double>::min();
  for (const auto& vertex : shape.vertices) {
    for (size_t axis = 0; axis < 3; ++axis) reach = std::max(reach, std::abs(vertex[axis] / 2 - origin[axis] / 2));
  }
  at::Tensor cloud = new_cloud(std::ssize(shape.vertices));
  for (size_t i = 0; float& value : elements<float>(cloud)) {
    value = static_cast<float>((shape.vertices[i / 3][i % 3] / 4 - origin[i % 3] / 4) / reach);
    ++i;
  }
  return cloud;
}

at::Tensor surface_of(const Shape& shape, const fs::path& path, QuickRandom& random) {
  const at::Tensor held = vertices_of(shape);
  const std::span<const Point> vertices = points_of(held);
  std::vector<double> areas;
  for (const auto& [a, b, c] : shape.triangles) {
    const Point u = vertices[b] - vertices[a];
    const Point v = vertices[c] - vertices[a];
    areas.push_back(std::hypot(u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x));
  }
  std::partial_sum(areas.begin(), areas.end(), areas.begin());
  if (areas.back() < 1e-12) throw Error(path, "its faces have no area", "replace or remove the file");
  at::Tensor cloud = new_cloud(most_points);
  for (Point& point : points_of(cloud)) {
    const auto face = std::upper_bound(areas.begin(), areas.end() - 1, random.between(0, areas.back()));
    const auto& [a, b, c] = shape.triangles[face - areas.begin()];
    const auto from_corner = static_cast<float>(std::sqrt(random.between(0, 1)));
    const Point on_side = vertices[b] + (vertices[c] - vertices[b]) * static_cast<float>(random.between(0, 1));
    point = vertices[a] + (on_side - vertices[a]) * from_corner;
  }
  return cloud;
}

bool is_normalised(const at::Tensor& cloud) {
  return cloud.mean(0).norm().item<double>() < 0.1 && std::abs(cloud.norm(2, 1).max().item<double>() - 1) < 0.1;
}

}  // namespace

Image CloudReader::operator()(const StoredImage& stored) const {
  QuickRandom random(seed_, "points");
  const bool is_array = stored.pixels.defined();
  at::Tensor cloud;
  if (is_array) {
    if (!is_cloud(stored.pixels) || stored.pixels.size(0) == 0 || stored.pixels.size(1) != 3)
      throw Error("", c10::str("it has shape ", stored.pixels.sizes()), "give each cloud as [points, 3]");
    cloud = stored.pixels.to(at::kFloat).contiguous();
    if (!all_finite(cloud)) throw Error("", "some of its coordinates are NaN or infinite", "remove those points");
  } else {
    const Shape shape = read_shape(stored.path, stored.bytes);
    cloud = shape.triangles.empty() ? vertices_of(shape) : surface_of(shape, stored.path, random);
  }
  const int64_t count = std::min(cloud.size(0), most_points);
  if (!keeps_order_ || count < cloud.size(0)) cloud = shuffled(cloud, count, random);

  const std::string up = up_ != "auto" ? up_ : folded(stored.path.extension().string()) == ".off" ? "z" : "y";
  cloud = moved(cloud, [axis = up.front()](const Point& p) {
    return axis == 'z' ? Point{p.x, p.z, -p.y} : axis == 'x' ? Point{-p.y, p.x, p.z} : p;
  });
  if (is_array && (is_ready_ || is_normalised(cloud))) return {cloud};
  normalise_cloud(cloud);
  return {cloud, is_array ? Strings{"centred, and scaled into the unit ball"} : Strings()};
}

std::string CloudReader::digest(const StoredImage& stored) const {
  return sha256(sformat("{} {} {} {} {} {} {}", stored.digest(), folded(stored.path.extension().string()), up_, seed_,
                        keeps_order_, is_ready_, is_framed_));
}

}  // namespace unseen
