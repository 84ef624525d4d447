// The benchmark lays photographs of frost over its images. Ours is drawn: ferns of ice over clouds.
#include <cmath>
#include <numbers>

#include "unseen/data/corruptions/filters.h"
#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {
namespace {

constexpr int64_t side = 512;

/// A stem that starts at that point, with barbs that have `depth` further orders of their own. It wraps around.
void draw_fern(const Picture& ice, double y, double x, double angle, double length, int depth, float shade,
               QuickRandom& random) {
  const double curl = random.between(-0.6, 0.6) / length;
  double next_barb = random.between(1, 4);
  for (int step = 0; step < length; ++step) {
    y += std::sin(angle);
    x += std::cos(angle);
    angle += curl;
    float& value = ice.row(std::lrint(y) & (side - 1))[std::lrint(x) & (side - 1)];
    value += 0.7F * (shade - value);
    if (depth == 0 || step < next_barb) continue;
    next_barb += random.between(2, 5);
    for (const double turn : {-1, 1}) {
      draw_fern(ice, y, x, angle + turn * random.between(0.6, 1), (length - step) * random.between(0.1, 0.35),
                depth - 1, shade * static_cast<float>(random.between(0.5, 1)), random);
    }
  }
}

/// To a mean of 0 and a deviation of 1.
void standardise(const Picture& picture) {
  double mean = 0;
  double squares = 0;
  for (const double value : picture.values()) {
    mean += value / (side * side);
    squares += value * value / (side * side);
  }
  picture.change([&](float value) { return static_cast<float>((value - mean) / std::sqrt(squares - mean * mean)); });
}

/// Mixed so that it has about as much detail at each scale as the photographs have.
Picture draw_frost() {
  QuickRandom random(0, "frost");
  const Picture ice({side, side}, 1);
  std::ranges::fill(ice.values(), 0);
  for (int fern = 0; fern < 900; ++fern) {
    const std::array place = {random.between(0, side), random.between(0, side), random.between(0, 2 * std::numbers::pi),
                              random.between(20, 110), random.between(-0.7, 1)};
    draw_fern(ice, place[0], place[1], place[2], place[3], 2, static_cast<float>(place[4]), random);
  }
  Picture frost = gaussian(ice, 0.5);
  std::ranges::transform(frost.values(), gaussian(ice, 4).values(), frost.row(0),
                         [](float fine, float coarse) { return fine - 0.5F * coarse; });
  const Picture clouds = plasma(side, 1.5, random);
  standardise(frost);
  standardise(clouds);
  std::ranges::transform(frost.values(), clouds.values(), frost.row(0), std::plus());
  return frost;
}

struct Tint {
  std::array<float, 3> colour;
  float contrast;
};

}  // namespace

at::Tensor frost(const at::Tensor& pixels, Dose& dose) {
  constexpr int64_t tiny_stride = 5;  // CIFAR-C shrinks its photographs to a fifth.
  static const Picture texture = draw_frost();
  static const Picture softened = gaussian(texture, 1);
  // The mean colours, and roughly the contrasts, of the five photographs.
  constexpr std::array<Tint, 5> tints = {{{{78, 149, 166}, 9},
                                          {{201, 205, 214}, 13},
                                          {{201, 205, 214}, 13},
                                          {{138, 153, 165}, 19},
                                          {{112, 123, 135}, 29}}};
  const auto [colour, contrast] = tints[dose.random.below(tints.size())];
  const int64_t top = dose.random.below(side);
  const int64_t left = dose.random.below(side);
  const int64_t stride = dose.is_tiny ? tiny_stride : 1;
  const auto kept = static_cast<float>(dose.pick({1, .8, .7, .65, .6}, {1, 1, .9, .85, .75}));
  const auto added = static_cast<float>(dose.pick({.4, .6, .7, .7, .75}, {.2, .3, .4, .4, .45}));

  const Picture frosty(pixels);
  for (int64_t y = 0; y < frosty.size.height; ++y) {
    const float* ice = (dose.is_tiny ? softened : texture).row((top + y * stride) % side);
    float* row = frosty.row(y);
    for (int64_t x = 0; x < frosty.size.width; ++x) {
      const float relief = contrast * ice[(left + x * stride) & (side - 1)];
      for (int64_t c = 0; c < 3; ++c) row[3 * x + c] = kept * row[3 * x + c] + added * (colour[c] + relief);
    }
  }
  return frosty.pixels();
}

}  // namespace unseen::corrupt
