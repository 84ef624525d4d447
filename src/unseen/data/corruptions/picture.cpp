#include "unseen/data/corruptions/picture.h"

#include <boost/math/distributions/normal.hpp>

namespace unseen::corrupt {

Picture::Picture(Size size, int64_t channels)
    : size(size), channels(channels), storage(std::make_unique_for_overwrite<float[]>(size.area() * channels)) {}

Picture::Picture(const at::Tensor& pixels) : Picture(size_of(pixels), pixels.size(2)) {
  std::ranges::copy(elements<uint8_t>(pixels), row(0));
}

at::Tensor Picture::pixels() const {
  at::Tensor pixels = at::empty({size.height, size.width, channels}, at::kByte);
  std::ranges::transform(values(), pixels.data_ptr<uint8_t>(), [](float value) { return level_of(value); });
  return pixels;
}

Picture normal_field(Size size, int64_t channels, double mean, double deviation, QuickRandom& random) {
  constexpr size_t steps = 4096;
  static const std::array<float, steps> quantiles = [] {
    std::array<float, steps> table{};
    for (size_t i = 0; i < steps; ++i)
      table[i] = static_cast<float>(quantile(boost::math::normal(), (i + 0.5) / steps));
    return table;
  }();
  Picture field(size, channels);
  const std::span<float> values = field.values();
  size_t i = 0;
  for (; i + 4 <= values.size(); i += 4) {
    const uint64_t bits = random.bits();
    for (size_t part = 0; part < 4; ++part) values[i + part] = quantiles[(bits >> 16 * part) % steps];
  }
  for (; i < values.size(); ++i) values[i] = quantiles[random.bits() % steps];
  field.change([centre = static_cast<float>(mean), scale = static_cast<float>(deviation)](float z) {
    return centre + scale * z;
  });
  return field;
}

Picture plasma(int64_t side, double decay, QuickRandom& random) {
  Picture map({side, side}, 1);
  const auto at = [cells = map.row(0), side](int64_t y, int64_t x) -> float& {
    return cells[(y & (side - 1)) * side + (x & (side - 1))];
  };
  at(0, 0) = 0;
  double roughness = 0x1p-31;  // Of a signed 32-bit number.
  const auto near_mean = [&](float sum) {
    return sum / 4 + static_cast<float>(roughness) * static_cast<float>(static_cast<int32_t>(random.bits()));
  };
  for (int64_t half = side / 2; half > 0; half /= 2, roughness /= decay * decay) {
    for (int64_t y = half; y < side; y += 2 * half) {
      for (int64_t x = half; x < side; x += 2 * half)
        at(y, x) = near_mean(at(y - half, x - half) + at(y - half, x + half) + at(y + half, x - half) +
                             at(y + half, x + half));
    }
    for (int64_t y = 0; y < side; y += half) {
      for (int64_t x = (y + half) % (2 * half); x < side; x += 2 * half)
        at(y, x) = near_mean(at(y - half, x) + at(y + half, x) + at(y, x - half) + at(y, x + half));
    }
  }
  float low = 0;
  float high = 0;
  const float* cells = map.row(0);
#pragma omp simd reduction(min : low) reduction(max : high)
  for (int64_t i = 0; i < side * side; ++i) {
    low = low < cells[i] ? low : cells[i];
    high = high > cells[i] ? high : cells[i];
  }
  map.change([low, scale = high > low ? 1 / (high - low) : 0](float value) { return (value - low) * scale; });
  return map;
}

}  // namespace unseen::corrupt
