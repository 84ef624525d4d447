#include "unseen/data/corruptions/filters.h"

#include <cmath>
#include <numbers>

#include "unseen/ops/kernels/taps.h"

namespace unseen::corrupt {
namespace {

Picture widened(const Picture& picture, int64_t margin, Border border) {
  const auto [height, width] = picture.size;
  const int64_t channels = picture.channels;
  Indices outer;  // For each value in the two margins, where it goes and where it comes from.
  for (int64_t i = 0; i < 2 * margin * channels; ++i) {
    const int64_t x = i / channels + (i / channels < margin ? 0 : width);
    outer.insert(outer.end(),
                 {x * channels + i % channels, inside(x - margin, width, border) * channels + i % channels});
  }
  Picture wide({height, width + 2 * margin}, channels);
  for (int64_t y = 0; y < height; ++y) {
    const float* from = picture.row(y);
    float* to = wide.row(y);
    std::copy_n(from, picture.line(), to + margin * channels);
    for (size_t i = 0; i < outer.size(); i += 2) to[outer[i]] = from[outer[i + 1]];
  }
  return wide;
}

/// A bell over the steps from `first` to `last`, with a sum of 1, in which `place` says where each step reads.
template <class Place>
Kernel bell(int64_t first, int64_t last, double deviation, Place place) {
  Kernel kernel;
  double total = 0;
  for (int64_t step = first; step <= last; ++step)
    total += kernel.emplace_back(place(step)).value = step == 0 ? 1 : std::exp(-std::pow(step / deviation, 2) / 2);
  for (Weight& weight : kernel) weight.value /= total;
  return kernel;
}

/// Where each place along one side of a zoomed picture reads: between `first` and `second`, `share` of the way.
struct Source {
  int32_t first;
  int32_t second;
  float share;
};

std::vector<Source> zoom_sources(int64_t side, double zoom) {
  const auto kept = static_cast<int64_t>(std::ceil(side / zoom));
  const int64_t enlarged = std::lrint(kept * zoom);
  const int64_t start = (side - kept) / 2;
  const int64_t trimmed = (enlarged - side) / 2;
  std::vector<Source> sources;
  for (int64_t i = trimmed; i < trimmed + side; ++i) {
    const double place = start + static_cast<double>(i * (kept - 1)) / std::max<int64_t>(enlarged - 1, 1);
    const auto first = static_cast<int32_t>(place);
    sources.push_back({first, std::min<int32_t>(first + 1, side - 1), static_cast<float>(place - first)});
  }
  return sources;
}

template <int64_t Channels>
void add_stretched(const float* __restrict line, const std::vector<Source>& columns, float* __restrict sum) {
  for (const auto [first, second, share] : columns) {
    for (int64_t c = 0; c < Channels; ++c) {
      const float left = line[first * Channels + c];
      *sum++ += left + share * (line[second * Channels + c] - left);
    }
  }
}

}  // namespace

Picture filtered(const Picture& picture, const Kernel& kernel, Border border) {
  constexpr double negligible = 1e-7;
  Kernel used = kernel;
  std::erase_if(used, [](const Weight& weight) { return std::abs(weight.value) < negligible; });
  int64_t margin = 0;
  for (const Weight& weight : used) margin = std::max(margin, std::abs(weight.across));
  const std::optional<Picture> wide = margin > 0 ? std::optional(widened(picture, margin, border)) : std::nullopt;
  const Picture& source = wide ? *wide : picture;

  Picture result(picture.size, picture.channels);
  std::vector<ops::kernels::Tap> taps(used.size());
  for (int64_t y = 0; y < picture.size.height; ++y) {
    std::ranges::transform(used, taps.begin(), [&](const Weight& weight) -> ops::kernels::Tap {
      const float* row = source.row(inside(y + weight.down, picture.size.height, border));
      return {row + (margin + weight.across) * picture.channels, static_cast<float>(weight.value)};
    });
    ops::kernels::sum_taps(taps, result.line(), result.row(y));
  }
  return result;
}

Picture gaussian(const Picture& picture, double deviation, int64_t radius, Border border) {
  const Kernel down = bell(-radius, radius, deviation, [](int64_t step) { return Weight{.down = step}; });
  const Kernel across = bell(-radius, radius, deviation, [](int64_t step) { return Weight{.across = step}; });
  return filtered(filtered(picture, down, border), across, border);
}

Picture gaussian(const Picture& picture, double deviation) {
  return gaussian(picture, deviation, std::lround(4 * deviation), Border::repeat);
}

Picture streaked(const Picture& picture, int64_t radius, double deviation, double angle) {
  const double turn = angle * std::numbers::pi / 180;
  const auto nearest = [](double offset) { return static_cast<int64_t>(std::ceil(offset - 0.5)); };
  const auto place = [&](int64_t step) {
    return Weight{nearest(step * std::sin(turn)), nearest(step * std::cos(turn))};
  };
  Picture trail = filtered(picture, bell(0, 2 * radius, deviation, place), Border::repeat);
  trail.change([](float value) -> float { return level_of(value + 0.5F); });
  return trail;
}

void add_zoomed(const Picture& picture, double zoom, const Picture& sum) {
  const std::vector<Source> columns = zoom_sources(picture.size.width, zoom);
  std::vector<float> line(picture.line());
  for (int64_t y = 0; const auto [first, second, share] : zoom_sources(picture.size.height, zoom)) {
    const std::array<ops::kernels::Tap, 2> rows = {{{picture.row(first), 1 - share}, {picture.row(second), share}}};
    ops::kernels::sum_taps(rows, picture.line(), line.data());
    (picture.channels == 1 ? add_stretched<1> : add_stretched<3>)(line.data(), columns, sum.row(y++));
  }
}

}  // namespace unseen::corrupt
