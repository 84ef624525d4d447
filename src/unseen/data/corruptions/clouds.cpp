// The corruptions of ModelNet-C (Ren et al. 2022, arXiv:2202.03377), with the values of the authors' code.

#include <bit>

#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"
#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {
namespace {

/// Each of `points` joins one of one to seven clusters.
Indices cluster_sizes(int64_t points, QuickRandom& random) {
  Indices sizes(1 + random.below(7));
  for (int64_t i = 0; i < points; ++i) ++sizes[random.below(std::ssize(sizes))];
  return sizes;
}

/// The cloud, and room for `count` more points after it.
at::Tensor extended(const at::Tensor& cloud, int64_t count) {
  at::Tensor result = new_cloud(cloud.size(0) + count);
  std::ranges::copy(points_of(cloud), points_of(result).begin());
  return result;
}

/// Moves all but the `count` points that are nearest to `centre` to the front, in order, and returns them.
std::span<Point> without_nearest(std::span<Point> points, Point centre, int64_t count) {
  const std::vector<float> squares = squares_from(points, centre);
  const auto within = [&](float limit) {
    int32_t inside = 0;
    for (const float square : squares) inside += square < limit ? 1 : 0;
    return inside;
  };
  // Floats that are not negative are ordered as their bits are. Counting has no branch to mispredict, as sorting has.
  int32_t bits = 0;
  int64_t inside = 0;
  for (int32_t bit = 1 << 30; bit > 0 && inside < count; bit /= 2) {
    if (const int64_t more = within(std::bit_cast<float>(bits | bit)); more <= count) {
      bits |= bit;
      inside = more;
    }
  }
  const auto limit = std::bit_cast<float>(bits);
  size_t kept = 0;
  for (size_t i = 0; i < squares.size(); ++i) {
    if (squares[i] == limit && inside++ < count) continue;
    points[kept] = points[i];
    kept += squares[i] < limit ? 0 : 1;
  }
  return points.first(kept);
}

}  // namespace

at::Tensor scale(const at::Tensor& cloud, Dose& dose) {
  const double most = 1.5 + 0.1 * dose.severity;
  at::Tensor result =
      moved(cloud, [factors = point_between(1 / most, most, dose.random)](const Point& p) { return p * factors; });
  normalise_cloud(result);
  return result;
}

at::Tensor jitter(const at::Tensor& cloud, Dose& dose) {
  const Picture noise = normal_field({cloud.size(0), 1}, 3, 0, 0.01 * dose.severity, dose.random);
  at::Tensor result = new_cloud(cloud.size(0));
  std::ranges::transform(elements<float>(cloud), noise.values(), result.data_ptr<float>(), std::plus());
  return result;
}

at::Tensor rotate(const at::Tensor& cloud, Dose& dose) {
  const double most = dose.severity * std::numbers::pi / 30;
  return moved(cloud, Matrix::rotation(point_between(-most, most, dose.random)));
}

at::Tensor dropout_global(const at::Tensor& cloud, Dose& dose) {
  return shuffled(cloud, cloud.size(0) * (7 - dose.severity) / 8, dose.random);
}

at::Tensor dropout_local(const at::Tensor& cloud, Dose& dose) {
  const int64_t lost = 100 * dose.severity;
  if (lost >= cloud.size(0)) {
    throw Error(
        "",
        sformat("it has {}, and dropout_local/{} takes {} away", counted(cloud.size(0), "point"), dose.severity, lost),
        "use more points, or lower --severities");
  }
  const at::Tensor result = extended(cloud, 0);
  std::span<Point> left = points_of(result);
  for (const int64_t size : cluster_sizes(lost, dose.random))
    left = without_nearest(left, left[dose.random.below(std::ssize(left))], size);
  return result.narrow(0, 0, std::ssize(left));
}

at::Tensor add_global(const at::Tensor& cloud, Dose& dose) {
  at::Tensor result = extended(cloud, 10 * dose.severity);
  for (Point& point : points_of(result).subspan(cloud.size(0))) {
    do point = point_between(-1, 1, dose.random);
    while (point.square() > 1);
  }
  return result;
}

at::Tensor add_local(const at::Tensor& cloud, Dose& dose) {
  const int64_t added = 100 * dose.severity;
  at::Tensor result = extended(cloud, added);
  const Indices sizes = cluster_sizes(added, dose.random);
  const Indices centres = some_of(cloud.size(0), std::min(std::ssize(sizes), cloud.size(0)), dose.random);
  const Picture noise = normal_field({added, 1}, 3, 0, 1, dose.random);
  const std::span<Point> points = points_of(result);
  for (int64_t next = 0, cluster = 0; const int64_t size : sizes) {
    const Point centre = points[centres[cluster++ % centres.size()]];
    const auto deviation = static_cast<float>(dose.random.between(0.075, 0.125));
    for (const int64_t end = next + size; next < end; ++next) {
      const float* offset = noise.row(next);
      const Point point = centre + Point{offset[0], offset[1], offset[2]} * deviation;
      points[cloud.size(0) + next] = point * (1 / std::max(point.square(), 1.0F));
    }
  }
  return result;
}

}  // namespace unseen::corrupt
