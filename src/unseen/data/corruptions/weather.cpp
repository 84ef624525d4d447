#include <bit>

#include "unseen/data/corruptions/filters.h"
#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {

at::Tensor snow(const at::Tensor& pixels, Dose& dose) {
  const Size size = size_of(pixels);
  const Picture field = normal_field(size, 1, dose.pick({.1, .2, .55, .55, .55}, {.1, .1, .15, .25, .3}),
                                     dose.pick({.3, .3, .3, .3, .3}, {.2, .2, .3, .3, .3}), dose.random);
  const Picture flakes(size, 1);
  std::ranges::fill(flakes.values(), 0);
  add_zoomed(field, dose.pick({3, 2, 4, 4.5, 2.5}, {1, 1, 1.75, 2.25, 1.25}), flakes);
  const auto cut = static_cast<float>(dose.pick({.5, .5, .9, .85, .85}, {.6, .5, .55, .6, .65}));
  flakes.change([cut](float value) -> float { return level_of(value < cut ? 0 : 255 * value); });
  const Picture fall = streaked(flakes, dose.pick<int64_t>({10, 12, 12, 12, 12}, {8, 10, 10, 12, 14}),
                                dose.pick({4, 4, 8, 8, 12}, {3, 4, 4, 6, 12}), dose.random.between(-135, -45));

  const auto kept = static_cast<float>(dose.pick({.8, .7, .7, .65, .55}, {.95, .9, .9, .85, .8}));
  return recoloured(
      pixels, [kept, falling = fall.row(0), last = size.area() - 1](int64_t i, float& red, float& green, float& blue) {
        const float glare = 1.5F * (0.299F * red + 0.587F * green + 0.114F * blue) + 127.5F;
        const auto snowy = [&](float level) {
          return kept * level + (1 - kept) * std::max(level, glare) + falling[i] + falling[last - i];
        };
        red = snowy(red);
        green = snowy(green);
        blue = snowy(blue);
      });
}

at::Tensor fog(const at::Tensor& pixels, Dose& dose) {
  constexpr uint64_t largest_map = 4096;  // A larger image takes it more than once.
  const auto [height, width] = size_of(pixels);
  const auto side = static_cast<int64_t>(std::min(std::bit_ceil<uint64_t>(std::max(height, width)), largest_map));
  const Picture clouds = plasma(side, dose.pick({2, 2, 1.7, 1.5, 1.4}, {3, 3, 2.5, 2, 1.75}), dose.random);
  const auto thickness = static_cast<float>(255 * dose.pick({1.5, 2, 2.5, 2.5, 3}, {.2, .5, .75, 1, 1.5}));
  uint8_t brightest = 0;
  for (const uint8_t level : elements<uint8_t>(pixels)) brightest = std::max(brightest, level);
  const float dimming = brightest / (brightest + thickness);

  const Picture foggy(pixels);
  for (int64_t y = 0; y < height; ++y) {
    const float* cloud = clouds.row(y % side);
    float* row = foggy.row(y);
    for (int64_t x = 0; x < width; ++x) {
      const float veil = thickness * cloud[x & (side - 1)];
      for (int64_t c = 0; c < 3; ++c) row[3 * x + c] = (row[3 * x + c] + veil) * dimming;
    }
  }
  return foggy.pixels();
}

}  // namespace unseen::corrupt
