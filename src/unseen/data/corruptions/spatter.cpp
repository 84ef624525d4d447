#include <cmath>

#include "unseen/data/corruptions/filters.h"
#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {
namespace {

/// A 3 x 3 kernel, row by row.
Kernel square(const std::array<double, 9>& values, double scale = 1) {
  Kernel kernel;
  for (int64_t i = 0; i < 9; ++i) kernel.push_back({i / 3 - 1, i % 3 - 1, values[i] * scale});
  return kernel;
}

/// Values in rows with a margin on every side, so that a neighbour is always one offset away.
struct Framed {
  static constexpr int64_t margin = 2;

  Framed(Size size, float outside)
      : line(size.width + 2 * margin), values((size.height + 2 * margin) * line, outside) {}

  int64_t place(int64_t y, int64_t x) const { return (y + margin) * line + x + margin; }

  int64_t line;
  std::vector<float> values;
};

/// Canny's detector, with thresholds of 50 and 150 on the L1 norm of Sobel's gradient: 0 on an edge, and else `far`.
Framed edges_of(const Picture& picture, float far) {
  const int64_t height = picture.size.height;
  const int64_t width = picture.size.width;
  const Picture across = filtered(picture, square({-1, 0, 1, -2, 0, 2, -1, 0, 1}), Border::repeat);
  const Picture down = filtered(picture, square({-1, -2, -1, 0, 0, 0, 1, 2, 1}), Border::repeat);
  Framed slopes(picture.size, 0);
  const int64_t line = slopes.line;
  for (int64_t y = 0; y < height; ++y) {
    std::transform(across.row(y), across.row(y + 1), down.row(y), &slopes.values[slopes.place(y, 0)],
                   [](float dx, float dy) { return std::abs(dx) + std::abs(dy); });
  }

  std::vector<uint8_t> is_ridge(slopes.values.size());
  Indices found;
  for (int64_t y = 0; y < height; ++y) {
    const float* __restrict slope = &slopes.values[slopes.place(y, 0)];
    const float* __restrict dx = across.row(y);
    const float* __restrict dy = down.row(y);
    uint8_t* __restrict ridge = &is_ridge[slopes.place(y, 0)];
#pragma omp simd
    for (int64_t x = 0; x < width; ++x) {
      constexpr float tan_22 = 0.41421356F;
      const auto peaks = [&](int64_t step, float tie) {
        return (slope[x] > slope[x - step]) & (slope[x] + tie > slope[x + step]);
      };
      const bool is_level = std::abs(dy[x]) < tan_22 * std::abs(dx[x]);
      const bool is_upright = std::abs(dx[x]) < tan_22 * std::abs(dy[x]);
      const bool falls = dx[x] * dy[x] > 0;
      const bool rises = !falls;
      const int diagonal = (falls & peaks(line + 1, 0)) | (rises & peaks(line - 1, 0));
      ridge[x] = (slope[x] > 50) & ((is_level & peaks(1, 0.5F)) | (is_upright & peaks(line, 0.5F)) |
                                    (!is_level & !is_upright & diagonal));
    }
    for (int64_t x = 0; x < width; ++x) {
      if (ridge[x] * slope[x] > 150) found.push_back(slopes.place(y, x));
    }
  }
  Framed edges(picture.size, far);
  for (const int64_t place : found) is_ridge[place] = 0;
  while (!found.empty()) {
    const int64_t place = found.back();
    found.pop_back();
    edges.values[place] = 0;
    for (const int64_t step : {-line - 1, -line, 1 - line, int64_t{-1}, int64_t{1}, line - 1, line, line + 1}) {
      if (std::exchange(is_ridge[place + step], 0) != 0) found.push_back(place + step);
    }
  }
  return edges;
}

/// The distance to the nearest edge, up to `far`, by chamfer steps within 5 x 5 (Borgefors 1986).
Picture distance_to_edges(const Picture& picture, float far) {
  const int64_t height = picture.size.height;
  const int64_t width = picture.size.width;
  Framed grid = edges_of(picture, far);
  for (const int64_t way : {1, -1}) {
    for (int64_t i = 0; i < height; ++i) {
      float* __restrict row = &grid.values[grid.place(way > 0 ? i : height - 1 - i, 0)];
      const float* __restrict last = row - way * grid.line;
      const float* __restrict older = last - way * grid.line;
#pragma omp simd
      for (int64_t x = 0; x < width; ++x) {
        const float knight = std::min({last[x - 2], last[x + 2], older[x - 1], older[x + 1]}) + 2.1969F;
        row[x] = std::min({row[x], knight, last[x] + 1, last[x - 1] + 1.4F, last[x + 1] + 1.4F});
      }
      float nearest = far;
      for (int64_t x = way > 0 ? 0 : width - 1; x >= 0 && x < width; x += way)
        row[x] = nearest = std::min(row[x], nearest + 1);
    }
  }
  Picture distances(picture.size, 1);
  for (int64_t y = 0; y < height; ++y) std::copy_n(&grid.values[grid.place(y, 0)], width, distances.row(y));
  return distances;
}

/// Rounds the values down, and spreads them evenly over 0 to 255.
void equalise(const Picture& picture) {
  const at::Tensor levels = picture.pixels();
  std::array<float, 256> ranks{};
  std::array<int64_t, 256> counts{};
  for (const uint8_t level : elements<uint8_t>(levels)) ++counts[level];
  const size_t lowest = std::ranges::find_if(counts, std::identity()) - counts.begin();
  const int64_t others = picture.size.area() - counts[lowest];
  if (others == 0) ranks[lowest] = static_cast<float>(lowest);
  for (int64_t level = lowest + 1, below = 0; level < 256 && others > 0; ++level)
    ranks[level] = static_cast<float>(std::lrint(255.0 * (below += counts[level]) / others));
  std::ranges::transform(elements<uint8_t>(levels), picture.row(0), [&](uint8_t level) { return ranks[level]; });
}

/// How brightly each place of a puddle shines, from 0 to `most`.
Picture shine_of(const Picture& liquid, float most) {
  liquid.change([](float depth) -> float { return level_of(255 * depth); });
  const Kernel box = square({1, 1, 1, 1, 1, 1, 1, 1, 1}, 1.0 / 9);
  const Picture height = filtered(distance_to_edges(liquid, 20), box, Border::pivot);
  equalise(height);
  const Picture relief = filtered(height, square({-2, -1, 0, -1, 1, 1, 0, 1, 2}), Border::pivot);
  relief.change([](float value) { return std::min(std::max(value, 0.0F), 255.0F); });
  Picture shine = filtered(relief, box, Border::pivot);
  int32_t brightest = 1;
  float* __restrict values = shine.row(0);
  const float* __restrict depths = liquid.row(0);
  for (int64_t i = 0, area = shine.size.area(); i < area; ++i) {
    values[i] = level_of(values[i] + 0.5F) * depths[i];
    brightest = std::max(brightest, static_cast<int32_t>(values[i]));
  }
  shine.change([scale = most / static_cast<float>(brightest)](float value) { return value * scale; });
  return shine;
}

}  // namespace

at::Tensor spatter(const at::Tensor& pixels, Dose& dose) {
  const Picture noise =
      normal_field(size_of(pixels), 1, dose.pick({.65, .65, .65, .65, .67}, {.62, .65, .65, .65, .65}),
                   dose.pick({.3, .3, .3, .3, .4}, {.1, .1, .3, .1, .1}), dose.random);
  const Picture liquid = gaussian(noise, dose.pick({4, 3, 2, 1, 1}, {.7, .8, 1, .7, .5}));
  const auto cut = static_cast<float>(dose.pick({.69, .68, .68, .65, .65}, {.7, .7, .69, .69, .68}));
  const double strength = dose.pick({.6, .6, .5, 1.5, 1.5}, {.5, .5, .5, .6, .6});
  if (const bool is_water = dose.severity <= 3; is_water) {
    liquid.change([cut](float depth) { return depth < cut ? 0 : depth; });
    const Picture shine = shine_of(liquid, static_cast<float>(strength));
    return recoloured(pixels, [light = shine.row(0)](int64_t i, float& red, float& green, float& blue) {
      red += 175 * light[i];
      green += 238 * light[i];
      blue += 238 * light[i];
    });
  }
  liquid.change([cut](float depth) { return depth > cut ? 1.0F : 0.0F; });
  const Picture mud = gaussian(liquid, strength);
  mud.change([](float cover) { return cover < 0.8F ? 0 : cover; });
  return recoloured(pixels, [cover = mud.row(0)](int64_t i, float& red, float& green, float& blue) {
    red += cover[i] * (63 - red);
    green += cover[i] * (42 - green);
    blue += cover[i] * (20 - blue);
  });
}

}  // namespace unseen::corrupt
