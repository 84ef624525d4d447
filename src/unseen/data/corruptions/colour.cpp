#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {

at::Tensor brightness(const at::Tensor& pixels, Dose& dose) {
  const auto rise = static_cast<float>(255 * dose.pick({.1, .2, .3, .4, .5}, {.05, .1, .15, .2, .3}));
  // Raises the value of HSV, which scales the three channels alike. Black has no hue, and turns grey.
  return recoloured(pixels, [rise](int64_t, float& red, float& green, float& blue) {
    const float value = std::max({red, green, blue});
    const float black = value == 0 ? 1 : 0;
    const float gain = std::min(value + rise, 255.0F) / (value + black);
    red = (red + black) * gain;
    green = (green + black) * gain;
    blue = (blue + black) * gain;
  });
}

at::Tensor saturate(const at::Tensor& pixels, Dose& dose) {
  const auto gain = static_cast<float>(dose.pick({.3, .1, 2, 5, 20}, {.3, .1, 1.5, 2, 2.5}));
  const auto rise = static_cast<float>(dose.pick({0, 0, 0, .1, .2}, {0, 0, 0, .1, .2}));
  // Moves the channels towards or from the largest. Grey has a hue of 0, which is red.
  return recoloured(pixels, [gain, rise](int64_t, float& red, float& green, float& blue) {
    const float value = std::max({red, green, blue});
    const float chroma = value - std::min({red, green, blue});
    const float grey = chroma == 0 ? 1 : 0;
    const float scale = std::min(gain * chroma + rise * value, value) / (chroma + grey);
    red = value - (value - red) * scale;
    green = value - (value - green + grey) * scale;
    blue = value - (value - blue + grey) * scale;
  });
}

at::Tensor contrast(const at::Tensor& pixels, Dose& dose) {
  const double kept = dose.pick({.4, .3, .2, .1, .05}, {.75, .5, .4, .3, .15});
  const std::span<const uint8_t> from = elements<uint8_t>(pixels);
  std::array<int64_t, 3> sums{};
  for (size_t i = 0; i < from.size(); i += 3) {
    for (size_t c = 0; c < 3; ++c) sums[c] += from[i + c];
  }
  std::array<std::array<uint8_t, 256>, 3> levels{};
  for (size_t c = 0; c < 3; ++c) {
    const double mean = static_cast<double>(sums[c]) / static_cast<double>(size_of(pixels).area());
    for (int level = 0; level < 256; ++level)
      levels[c][level] = level_of(static_cast<float>(mean + kept * (level - mean)));
  }
  at::Tensor faded = at::empty(pixels.sizes(), at::kByte);
  auto* to = faded.data_ptr<uint8_t>();
  for (size_t i = 0; i < from.size(); i += 3) {
    for (size_t c = 0; c < 3; ++c) to[i + c] = levels[c][from[i + c]];
  }
  return faded;
}

}  // namespace unseen::corrupt
