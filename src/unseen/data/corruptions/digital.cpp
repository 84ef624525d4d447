#include <cmath>
#include <complex>

#include "unseen/data/corruptions/filters.h"
#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {
namespace {

/// The places along one side that make up one coarse pixel.
struct Cell {
  int64_t first = 0;
  int64_t end = 0;
};

/// The places whose centres lie in each of `count` equal cells. One on a boundary is rounded as Pillow rounds it, which
/// differs between shrinking and enlarging.
std::vector<Cell> cells_to_average(int64_t side, int64_t count) {
  const double scale = static_cast<double>(side) / count;
  std::vector<Cell> cells;
  for (int64_t i = 0; i < count; ++i) {
    const double centre = (i + 0.5) * scale;
    const auto edge = [&](double way) { return static_cast<int64_t>(std::floor(centre + way * scale + 0.5)); };
    const auto offset = [&](int64_t place) { return (place - centre + 0.5) * (1 / scale); };
    cells.push_back(
        {edge(-0.5) + (offset(edge(-0.5)) <= -0.5 ? 1 : 0), edge(0.5) - (offset(edge(0.5) - 1) > 0.5 ? 1 : 0)});
  }
  return cells;
}

std::vector<Cell> cells_to_fill(int64_t side, int64_t count) {
  std::vector<Cell> cells(count);
  for (int64_t place = 0; place < side; ++place) {
    Cell& cell = cells[static_cast<size_t>((place + 0.5) * (static_cast<double>(count) / side))];
    cell = {cell.end == 0 ? place : cell.first, place + 1};
  }
  return cells;
}

/// The picture read at (x, y) + `offset(x, y)` for each of its places, between the four pixels around that point.
template <class Offset>
Picture warped(const Picture& picture, Border border, Offset offset) {
  const auto [height, width] = picture.size;
  Picture result(picture.size, 3);
  float* __restrict to = result.row(0);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, to += 3) {
      const auto [across, down] = offset(x, y);
      const int64_t left = static_cast<int64_t>(across) - (across < 0 ? 1 : 0);
      const int64_t top = static_cast<int64_t>(down) - (down < 0 ? 1 : 0);
      const float rightward = across - static_cast<float>(left);
      const float downward = down - static_cast<float>(top);
      const float* upper = picture.row(inside(y + top, height, border));
      const float* lower = picture.row(inside(y + top + 1, height, border));
      const int64_t first = 3 * inside(x + left, width, border);
      const int64_t second = 3 * inside(x + left + 1, width, border);
      for (int64_t c = 0; c < 3; ++c) {
        const float above = upper[first + c] + rightward * (upper[second + c] - upper[first + c]);
        const float below = lower[first + c] + rightward * (lower[second + c] - lower[first + c]);
        to[c] = above + downward * (below - above);
      }
    }
  }
  return result;
}

/// The affine warp that moves three corners of a central square by up to `jitter` each way.
Picture skewed(const Picture& picture, double jitter, QuickRandom& random) {
  using Point = std::complex<double>;
  const auto [height, width] = picture.size;
  const auto half = static_cast<double>(std::max<int64_t>(std::min(height, width) / 3, 1));
  const Point corner = Point(static_cast<int>(width / 2), static_cast<int>(height / 2)) + Point(half, -half);
  const auto moved = [&](Point point) {
    return point + Point{random.between(-jitter, jitter), random.between(-jitter, jitter)};
  };
  const Point origin = moved(corner);
  const Point leftward = moved(corner - 2 * half) - origin;
  const Point downward = moved(corner + Point(0, 2 * half)) - origin;
  const auto cross = [](Point a, Point b) { return a.real() * b.imag() - a.imag() * b.real(); };
  // The jitter can lay the three in one line.
  const double area = std::copysign(std::max(std::abs(cross(leftward, downward)), 1e-3), cross(leftward, downward));
  const double scale = 2 * half / area;
  return warped(picture, Border::pivot, [&](int64_t x, int64_t y) {
    const Point place = Point(static_cast<double>(x), static_cast<double>(y));
    const Point offset =
        corner + scale * Point(-cross(place - origin, downward), cross(leftward, place - origin)) - place;
    return std::pair(static_cast<float>(offset.real()), static_cast<float>(offset.imag()));
  });
}

}  // namespace

at::Tensor pixelate(const at::Tensor& pixels, Dose& dose) {
  const double share = dose.pick({.6, .5, .4, .3, .25}, {.95, .9, .85, .75, .65});
  const auto [height, width] = size_of(pixels);
  const int64_t line = 3 * width;
  const Size coarse = {std::max<int64_t>(1, height * share), std::max<int64_t>(1, width * share)};
  const std::vector<Cell> rows = cells_to_average(height, coarse.height);
  const std::vector<Cell> columns = cells_to_average(width, coarse.width);
  const std::vector<Cell> rows_shown = cells_to_fill(height, coarse.height);
  const std::vector<Cell> columns_shown = cells_to_fill(width, coarse.width);
  const auto* from = pixels.data_ptr<uint8_t>();
  at::Tensor blocky = at::empty(pixels.sizes(), at::kByte);
  std::vector<uint16_t> sums(line);
  for (size_t r = 0; r < rows.size(); ++r) {
    std::ranges::fill(sums, 0);
    for (int64_t y = rows[r].first; y < rows[r].end; ++y)
      std::ranges::transform(sums, std::span(from + y * line, line), sums.begin(), std::plus());
    uint8_t* __restrict to = blocky.data_ptr<uint8_t>() + rows_shown[r].first * line;
    for (size_t i = 0; i < columns.size(); ++i) {
      std::array<int32_t, 3> total{};
      for (int64_t x = columns[i].first; x < columns[i].end; ++x) {
        for (int64_t c = 0; c < 3; ++c) total[c] += sums[3 * x + c];
      }
      const float each = 1.0F / static_cast<float>((rows[r].end - rows[r].first) * (columns[i].end - columns[i].first));
      for (int32_t& value : total) value = static_cast<int32_t>(static_cast<float>(value) * each + 0.501F);
      for (int64_t x = columns_shown[i].first; x < columns_shown[i].end; ++x) std::ranges::copy(total, to + 3 * x);
    }
    for (int64_t y = 1; y < rows_shown[r].end - rows_shown[r].first; ++y) std::copy_n(to, line, to + y * line);
  }
  return blocky;
}

at::Tensor jpeg_compression(const at::Tensor& pixels, Dose& dose) {
  return through_jpeg(pixels, dose.pick<int>({25, 18, 15, 10, 7}, {80, 65, 58, 50, 40}));
}

at::Tensor elastic_transform(const at::Tensor& pixels, Dose& dose) {
  // These three are shares of the side. The benchmark took its side to be 244, not 224.
  const Size size = size_of(pixels);
  const double side = std::min(size.height, size.width) * (dose.is_tiny ? 1 : 244.0 / imagenet_side);
  const auto gain = static_cast<float>(side * dose.pick({2, 2, .05, .07, .12}, {0, .05, .08, .1, .1}));
  const double smoothness = side * dose.pick({.7, .08, .01, .01, .01}, {0, .2, .06, .04, .03});
  const Picture skew =
      skewed(Picture(pixels), side * dose.pick({.1, .2, .02, .02, .02}, {.08, .07, .06, .05, .03}), dose.random);

  const Picture noise(size, 2);
  for (float& value : noise.values()) value = gain * static_cast<float>(dose.random.between(-1, 1));
  const Picture field = gaussian(noise, smoothness, std::lround(3 * smoothness), Border::mirror);
  return warped(skew, Border::mirror,
                [&](int64_t x, int64_t y) { return std::pair(field.row(y)[2 * x], field.row(y)[2 * x + 1]); })
      .pixels();
}

}  // namespace unseen::corrupt
