// Augmentation, streams and stochastic depth.
#include <ATen/ops/randint.h>

#include <set>

#include "support/helpers.h"
#include "unseen/data/augmentation.h"
#include "unseen/ops/training.h"
#include "unseen/train/stream.h"

namespace unseen {
namespace {

constexpr Recipe recipe = {.squash = {40, 60}, .input = {40, 60}, .crops = false};

class Noise final : public Dataset {
 public:
  explicit Noise(int64_t count)
      : Dataset({.names = Strings(count)}), pixels_(at::randint(255, {count, 40, 60, 3}, at::kByte)) {}
  Sample load(int64_t index) const override { return {index, "", {{"image", pixels_[index]}}}; }

 private:
  at::Tensor pixels_;
};

TEST(Augmentation, AFlipIsTheImageOrItsMirror) {
  const at::Tensor image = Noise(1).load(0).tensors["image"];
  int mirrored = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    EXPECT_TRUE(augment(image, {"none"}, recipe, {seed, ""}).equal(image));
    const at::Tensor view = augment(image, {"flip"}, recipe, {seed, ""});
    mirrored += view.equal(image.flip(1));
    EXPECT_TRUE(view.equal(image) || view.equal(image.flip(1)));
  }
  EXPECT_NEAR(mirrored, 100, 25);
}

TEST(Augmentation, AShiftMovesTheImageByUpToAnEighth) {
  const at::Tensor image = at::empty({40, 60, 3}, at::kByte).zero_();
  image[20][30] = 255;
  std::set<int64_t> rows;
  std::set<int64_t> columns;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Indices place = to_vector<int64_t>(augment(image, {"shift"}, recipe, {seed, ""}).select(2, 0).nonzero());
    ASSERT_EQ(place.size(), 2);
    rows.insert(place[0]);
    columns.insert(place[1]);
  }
  EXPECT_EQ((Indices{*rows.begin(), *rows.rbegin(), *columns.begin(), *columns.rbegin()}), (Indices{15, 25, 23, 37}));
}

TEST(Augmentation, JitterLeavesGreyGreyAndMakesAFifthOfTheRestSo) {
  const at::Tensor image = Noise(1).load(0).tensors["image"];
  const auto is_grey = [](const at::Tensor& x) { return (x.amax(2) - x.amin(2)).max().item<int>() <= 1; };
  int greyed = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    EXPECT_TRUE(is_grey(augment(image.narrow(2, 0, 1).repeat({1, 1, 3}), {"jitter"}, recipe, {seed, ""})));
    greyed += is_grey(augment(image, {"jitter"}, recipe, {seed, ""}));
  }
  EXPECT_NEAR(greyed, 40, 18);
}

TEST(Augmentation, RotationKeepsTheCentreAndWhitensTheCornersByUpToTenDegrees) {
  const at::Tensor black = at::empty({40, 60, 3}, at::kByte).zero_();
  double most = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const at::Tensor view = augment(black, {"rotate"}, recipe, {seed, ""});
    EXPECT_FALSE(view.slice(0, 6, -6).slice(1, 6, -6).any().item<bool>());
    most = std::max(most, view.eq(255).mean(at::kDouble).item<double>());
  }
  EXPECT_NEAR(most, 0.081, 0.008);  // Four triangles, from the geometry of a 3:2 rectangle turned by 10 degrees.
}

TEST(Augmentation, ACropShowsAtLeastAboutHalfOfTheImage) {
  const at::Tensor image = at::empty({40, 60, 3}, at::kByte).zero_();
  image.select(2, 0).copy_(to_tensor(first_indices(40)).unsqueeze(1));
  image.select(2, 1).copy_(to_tensor(first_indices(60)));
  std::set<double> areas;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const at::Tensor view = augment(image, {"crop"}, recipe, {seed, ""});
    ASSERT_EQ(view.sizes(), image.sizes());
    areas.insert((view[-1][-1] - view[0][0] + 1).slice(0, 0, 2).prod().item<double>() / 2400);
  }
  EXPECT_NEAR(*areas.begin(), 0.5, 0.04);
  EXPECT_GT(*areas.rbegin(), 0.9);
}

TEST(Stream, EachEpochHoldsEveryRowOnceInANewOrder) {
  const Noise data(13);
  const Indices rows = Stream("a", data, recipe, {}, false).draw(0, 26, {}).rows;
  const Indices first(rows.begin(), rows.begin() + 13);
  const Indices second(rows.begin() + 13, rows.end());
  EXPECT_TRUE(std::ranges::is_permutation(first, first_indices(13)) && std::ranges::is_permutation(second, first));
  EXPECT_NE(first, second);
}

TEST(Stream, APositionGivesTheSameViewHoweverItIsReached) {
  const Noise data(5);
  Stream stream("a", data, recipe, {"crop", "flip"}, false);
  const at::Tensor all = stream.draw(0, 12, {.threads = 3}).tensors["image"];
  EXPECT_TRUE(stream.draw(3, 6, {}).tensors["image"].equal(all.slice(0, 3, 9)));
  EXPECT_FALSE(stream.draw(0, 12, {.seed = 1}).tensors["image"].equal(all));
}

TEST(DropPath, DropsWholeImagesInTrainingAloneAndKeepsTheMean) {
  const at::Tensor x = at::empty({4000, 2, 3}, at::kFloat).fill_(1);
  EXPECT_TRUE(ops::drop_path(x, 0.2).equal(x));
  const ops::TrainingScope training(/*seed=*/0);
  const at::Tensor y = ops::drop_path(x, 0.2).flatten(1);
  EXPECT_TRUE(y.amin(1).equal(y.amax(1)));
  EXPECT_NEAR(y.eq(0).mean(at::kDouble).item<double>(), 0.2, 0.02);
  EXPECT_NEAR(y.mean().item<double>(), 1, 0.03);
}

}  // namespace
}  // namespace unseen
