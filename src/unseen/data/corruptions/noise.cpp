#include <cmath>
#include <mutex>

#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {
namespace {

/// An image in which each value is `draw(level, bits)`, from its own level and 16 random bits.
template <class Draw>
at::Tensor redrawn(const at::Tensor& pixels, Dose& dose, Draw draw) {
  at::Tensor noisy = at::empty(pixels.sizes(), at::kByte);
  const std::span<const uint8_t> from = elements<uint8_t>(pixels);
  auto* to = noisy.data_ptr<uint8_t>();
  std::array<uint16_t, 1024> bits{};
  for (size_t first = 0; first < from.size(); first += bits.size()) {
    for (size_t i = 0; i < bits.size(); i += 4) {
      const uint64_t four = dose.random.bits();
      std::memcpy(&bits[i], &four, sizeof four);
    }
    const size_t count = std::min(bits.size(), from.size() - first);
    for (size_t i = 0; i < count; ++i) to[first + i] = draw(from[first + i], bits[i]);
  }
  return noisy;
}

template <class Combine>
at::Tensor with_normal_noise(const at::Tensor& pixels, double deviation, Dose& dose, Combine combine) {
  const Picture noisy = normal_field(size_of(pixels), 3, 0, deviation, dose.random);
  std::ranges::transform(elements<uint8_t>(pixels), noisy.values(), noisy.row(0), combine);
  return noisy.pixels();
}

constexpr size_t poisson_steps = 1024;

/// For each level, the quantiles of what it becomes when white is that many photons.
std::vector<uint8_t> poisson_quantiles(double photons) {
  std::vector<uint8_t> table;
  for (int level = 0; level < 256; ++level) {
    const double mean = photons * level / 255;
    double count = 0;
    double chance = std::exp(-mean);
    double below = chance;
    for (size_t step = 0; step < poisson_steps; ++step) {
      while (below < (step + 0.5) / poisson_steps) below += chance *= mean / ++count;
      table.push_back(level_of(static_cast<float>(255 * count / photons)));
    }
  }
  return table;
}

}  // namespace

at::Tensor gaussian_noise(const at::Tensor& pixels, Dose& dose) {
  const double deviation = dose.pick({.08, .12, .18, .26, .38}, {.04, .06, .08, .09, .10});
  return with_normal_noise(pixels, 255 * deviation, dose, [](float level, float noise) { return level + noise; });
}

at::Tensor speckle_noise(const at::Tensor& pixels, Dose& dose) {
  const double deviation = dose.pick({.15, .2, .35, .45, .6}, {.06, .1, .12, .16, .2});
  return with_normal_noise(pixels, deviation, dose, [](float level, float noise) { return level + level * noise; });
}

at::Tensor shot_noise(const at::Tensor& pixels, Dose& dose) {
  static std::mutex mutex;
  static std::map<double, std::vector<uint8_t>> tables;
  const double photons = dose.pick({60, 25, 12, 5, 3}, {500, 250, 100, 75, 50});
  std::unique_lock lock(mutex);
  std::vector<uint8_t>& table = tables[photons];
  if (table.empty()) table = poisson_quantiles(photons);
  lock.unlock();
  return redrawn(pixels, dose, [quantiles = table.data()](uint8_t level, uint16_t bits) {
    return quantiles[level * poisson_steps + bits % poisson_steps];
  });
}

at::Tensor impulse_noise(const at::Tensor& pixels, Dose& dose) {
  const double share = dose.pick({.03, .06, .09, .17, .27}, {.01, .02, .03, .05, .07});
  return redrawn(pixels, dose, [struck = static_cast<uint16_t>(share * 0x1p16)](uint8_t level, uint16_t bits) {
    return bits < struck ? static_cast<uint8_t>(bits % 2 * 255) : level;
  });
}

}  // namespace unseen::corrupt
