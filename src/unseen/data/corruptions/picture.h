#pragma once

#include <memory>
#include <span>

#include "unseen/core/random.h"
#include "unseen/data/recipe.h"

/// What the corruptions work on.
namespace unseen::corrupt {

/// Levels that run from 0 to 255, as floats, with the channels last.
struct Picture {
  /// Not filled in.
  Picture(Size size, int64_t channels);
  explicit Picture(const at::Tensor& pixels);

  int64_t line() const { return size.width * channels; }
  float* row(int64_t y) const { return storage.get() + y * line(); }
  std::span<float> values() const { return {row(0), static_cast<size_t>(size.height * line())}; }
  /// Clipped, and rounded down as the benchmark's images were.
  at::Tensor pixels() const;

  template <class Change>
  void change(Change of) const {
    for (float& value : values()) value = of(value);
  }

  Size size;
  int64_t channels;
  std::unique_ptr<float[]> storage;
};

/// Clips and rounds down. What fp32 has left a hair below a whole number counts as that number.
inline uint8_t level_of(float value) {
  return static_cast<uint8_t>(static_cast<int32_t>(std::min(std::max(value + 1e-3F, 0.0F), 255.0F)));
}

/// An image whose pixel `i` is `colour(i, red, green, blue)`, from the levels of that pixel in `pixels`.
template <class Colour>
at::Tensor recoloured(const at::Tensor& pixels, Colour colour) {
  const Picture picture(pixels);
  float* __restrict values = picture.row(0);
  const int64_t area = picture.size.area();
#pragma omp simd
  for (int64_t i = 0; i < area; ++i) colour(i, values[3 * i], values[3 * i + 1], values[3 * i + 2]);
  return picture.pixels();
}

/// Independent Gaussian values.
Picture normal_field(Size size, int64_t channels, double mean, double deviation, QuickRandom& random);

/// A square of clouds from 0 to 1 that wraps around, by the diamond-square method. `side` is a power of two, and the
/// roughness falls by the square of `decay` with each halving of the scale.
Picture plasma(int64_t side, double decay, QuickRandom& random);

}  // namespace unseen::corrupt
