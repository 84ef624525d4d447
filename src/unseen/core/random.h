#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

namespace unseen {

/// One step of SplitMix64 (Steele et al. 2014).
inline uint64_t split_mix(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// A seed of its own for each `purpose`, so that no result depends on the order in which work is done.
inline uint64_t derive_seed(uint64_t seed, std::string_view purpose) {
  for (const char byte : purpose) {
    seed += static_cast<uint8_t>(byte);
    seed = split_mix(seed);
  }
  return seed;
}

/// Gives the same numbers with every standard library, which the standard's distributions do not.
class Random {
 public:
  Random(uint64_t seed, std::string_view purpose) : engine_(derive_seed(seed, purpose)) {}

  /// In [0, 1).
  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  /// In [0, count).
  int64_t below(int64_t count) { return static_cast<int64_t>(uniform() * static_cast<double>(count)); }

  /// With mean 0 and deviation 1 (Box and Muller 1958).
  double normal() {
    const double radius = std::sqrt(-2 * std::log1p(-uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (auto i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::mt19937_64 engine_;
};

/// For the loops that draw a number for each pixel or resample.
class QuickRandom {
 public:
  QuickRandom(uint64_t seed, std::string_view purpose) : state_(derive_seed(seed, purpose)) {}

  uint64_t bits() { return split_mix(state_); }
  double between(double low, double high) { return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53; }
  /// In [0, count), for a count that fits in 32 bits.
  int64_t below(int64_t count) { return static_cast<int64_t>((bits() >> 32) * count >> 32); }

 private:
  uint64_t state_;
};

}  // namespace unseen
