#include "unseen/data/clouds/wolfmix.h"

namespace unseen {
namespace {

constexpr int64_t anchors = 4;

/// 1 for each of one to three axes.
Point some_axes(QuickRandom& random) {
  const int64_t bits = 1 + random.below(7);
  const auto has = [bits](int64_t bit) { return (bits & bit) != 0 ? 1.0F : 0.0F; };
  return {has(1), has(2), has(4)};
}

/// Each is the farthest from those before it.
std::array<Point, anchors> spread_over(std::span<const Point> points, QuickRandom& random) {
  std::array<Point, anchors> chosen = {points[random.below(std::ssize(points))]};
  std::vector<float> squares(points.size(), HUGE_VALF);
  for (size_t next = 1; next < anchors; ++next) {
    float farthest = 0;
#pragma omp simd reduction(max : farthest)
    for (size_t i = 0; i < points.size(); ++i) {
      squares[i] = std::min(squares[i], (points[i] - chosen[next - 1]).square());
      farthest = std::max(farthest, squares[i]);
    }
    chosen[next] = points[std::ranges::find(squares, farthest) - squares.begin()];
  }
  return chosen;
}

/// point -> linear(point) + offset
struct Warp {
  Warp(Point anchor, QuickRandom& random) {
    const auto coin = [&] { return static_cast<float>(random.below(2)); };
    const Point is_on = {coin(), coin(), coin()};
    const Point axes = some_axes(random);
    constexpr double most = std::numbers::pi / 18;
    linear = Matrix::rotation(point_between(-most, most, random) * is_on.x);
    const Point factors = Point{1, 1, 1} + point_between(0, 2, random) * axes * is_on.y;
    for (Point& row : linear.rows) row = row * factors;
    offset = anchor - linear(anchor) + point_between(-0.25, 0.25, random) * axes * is_on.z;
  }

  Matrix linear;
  Point offset;
};

/// The first of the points within that distance of `centre`, up to half of the cloud.
Indices ball_of(std::span<const Point> points, Point centre, float radius) {
  Indices inside(points.size());
  size_t count = 0;
  for (int64_t i = 0; const float square : squares_from(points, centre)) {
    inside[count] = i++;
    count += square <= radius * radius ? 1 : 0;
  }
  inside.resize(std::min(count, (points.size() + 1) / 2));
  return inside;
}

}  // namespace

at::Tensor point_wolf(const at::Tensor& cloud, QuickRandom& random) {
  const std::span<const Point> points = points_of(cloud);
  const size_t count = points.size();
  const std::array<Point, anchors> centres = spread_over(points, random);
  const Point axes = some_axes(random);
  const at::Tensor all_weights = at::empty({anchors, cloud.size(0)}, at::kFloat);
  const std::span<float> weights = elements<float>(all_weights);
  for (size_t anchor = 0; anchor < anchors; ++anchor) {
    std::ranges::transform(points, &weights[anchor * count], [axes, centre = centres[anchor]](const Point& point) {
      return std::max(-2 * ((point - centre) * axes).square(), -60.0F);  // The kernel's deviation is 0.5.
    });
  }
  all_weights.exp_();

  const std::array<Warp, anchors> warps = {Warp(centres[0], random), Warp(centres[1], random), Warp(centres[2], random),
                                           Warp(centres[3], random)};
  at::Tensor result = new_cloud(cloud.size(0));
  Point* __restrict blended = points_of(result).data();
  for (size_t i = 0; i < count; ++i) {
    Point sum;
    float total = 0;
    for (size_t anchor = 0; anchor < anchors; ++anchor) {
      const float weight = weights[anchor * count + i];
      sum = sum + (warps[anchor].linear(points[i]) + warps[anchor].offset) * weight;
      total += weight;
    }
    blended[i] = sum * (1 / total);
  }
  normalise_cloud(result, 0.999999F);
  return result;
}

at::Tensor augment_cloud(const at::Tensor& cloud, const Strings& names, QuickRandom random) {
  const bool is_wolfmix = contains(names, "wolfmix");
  // Only RSMix is swayed by the order of the points.
  at::Tensor view = mixes_clouds(names) ? shuffled(cloud, cloud.size(0), random) : cloud;
  if (is_wolfmix || contains(names, "pointwolf")) view = point_wolf(view, random);
  if (!is_wolfmix && !contains(names, "scale")) return view;
  Point factors = point_between(2.0 / 3, 1.5, random);
  if (is_wolfmix) factors = {factors.x, factors.x, factors.x};
  return moved(view,
               [factors, shift = point_between(-0.2, 0.2, random)](const Point& p) { return p * factors + shift; });
}

MixedClouds rs_mix(const at::Tensor& clouds, QuickRandom random) {
  const int64_t batch = clouds.size(0);
  const int64_t count = clouds.size(1);
  if (random.below(2) == 0) return {clouds, first_indices(batch), std::vector<float>(batch)};
  const auto radius = static_cast<float>(random.between(0, 1));
  MixedClouds mixed = {clouds.clone(), some_of(batch, batch, random)};
  const std::span<const Point> before = points_of(clouds.view({-1, 3}));
  const std::span<Point> after = points_of(mixed.clouds.view({-1, 3}));
  for (int64_t own = 0; own < batch; ++own) {
    const std::span<Point> host = after.subspan(own * count, count);
    const std::span<const Point> donor = before.subspan(mixed.partners[own] * count, count);
    const Point here = host[random.below(count)];
    const Point there = donor[random.below(count)];
    const Indices lost = ball_of(host, here, radius);
    const Indices given = ball_of(donor, there, radius);
    Indices taken = some_of(std::ssize(given), std::min(std::ssize(given), std::ssize(lost)), random);
    while (taken.size() < lost.size()) taken.push_back(random.below(std::ssize(given)));
    for (size_t i = 0; i < lost.size(); ++i) host[lost[i]] = donor[given[taken[i]]] + (here - there);
    mixed.shares.push_back(static_cast<float>(lost.size()) / static_cast<float>(count));
  }
  return mixed;
}

}  // namespace unseen
