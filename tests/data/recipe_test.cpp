#include "unseen/data/recipe.h"

#include <ATen/ops/arange.h>

#include "support/helpers.h"

namespace unseen {

TEST(Recipe, ShrinkingACheckerboardGivesFlatGrey) {
  const at::Tensor steps = at::arange(1000);
  const at::Tensor board = ((steps.unsqueeze(1) + steps) % 2 * 255).to(at::kByte).unsqueeze(2).expand({-1, -1, 3});
  for (const Filter filter : {Filter::bilinear, Filter::bicubic}) {
    EXPECT_LE((resize(board, {224, 224}, filter).to(at::kFloat) - 127.5).abs().max().item<double>(), 1.5);
  }
}

TEST(Recipe, TheResizeOfAGpuStaysWithinALevelOrTwoOfTheCpus) {
  at::manual_seed(0);
  const at::Tensor noise = (at::randn({2, 75, 100, 3}) * 60 + 128).clamp(0, 255).to(at::kByte);
  for (const Filter filter : {Filter::bilinear, Filter::bicubic}) {
    for (const Size size : {Size{32, 32}, Size{224, 298}, Size{75, 40}}) {
      const at::Tensor gap = resize_as_floats(noise, size, filter).to(at::kFloat) - resize(noise, size, filter);
      EXPECT_LE(gap.abs().max().item<double>(), 2);
      EXPECT_LT(gap.abs().mean().item<double>(), 0.02);
    }
  }
}

TEST(Recipe, TheTwoLibrariesCropAnOddMarginDifferently) {
  const at::Tensor columns = at::arange(299).to(at::kByte).view({1, 299, 1}).expand({224, 299, 3});
  const auto left_edge = [&](bool rounds) {
    return Recipe{.input = {224, 224}, .rounds_crop = rounds}.frame(columns)[0][0][0].item<int>();
  };
  EXPECT_EQ(left_edge(false), 37);
  EXPECT_EQ(left_edge(true), 38);
}

TEST(Recipe, WhiteIsOneUnderHalves) {
  const Recipe recipe = {.mean = {0.5, 0.5, 0.5}, .deviation = {0.5, 0.5, 0.5}};
  EXPECT_TRUE(recipe.normalise(at::empty({1, 2, 2, 3}, at::kByte).fill_(255)).eq(1).all().item<bool>());
}

TEST(Recipe, RefusesASliverBeforeEnlargingIt) {
  const Recipe recipe = {.shorter_side = 256, .input = {224, 224}};
  EXPECT_TRUE(has(error_of([&] { recipe.frame(at::empty({1, 60000, 3}, at::kByte)); }), "proportions"));
}

}  // namespace unseen
