#include <ATen/ops/randint.h>

#include <numeric>
#include <set>

#include "support/helpers.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/data/imagenet_variants.h"

namespace unseen {
namespace {

TEST(Corruptions, KeepAnySizeAndTheirInputAndRepeatThemselves) {
  at::manual_seed(0);
  for (const Size size : {Size{1, 1}, Size{1, 9}, Size{5, 2}, Size{28, 28}, Size{86, 117}}) {
    const at::Tensor image = at::randint(256, {size.height, size.width, 3}, at::kByte);
    const at::Tensor before = image.clone();
    for (const Condition& condition : CorruptionOptions{{"all"}}.conditions()) {
      const at::Tensor corrupted = condition.apply(image, 1, "a");
      ASSERT_EQ(corrupted.sizes(), image.sizes()) << condition.name();
      ASSERT_TRUE(corrupted.equal(condition.apply(image, 1, "a"))) << condition.name();
      ASSERT_TRUE(image.equal(before)) << condition.name();
      ASSERT_TRUE(size.area() < 100 || !corrupted.equal(image)) << condition.name();
    }
  }
}

TEST(Corruptions, DifferByImageAndBySeed) {
  const at::Tensor image = at::randint(256, {90, 90, 3}, at::kByte);
  for (const char* name : {"shot_noise", "glass_blur", "snow", "frost", "fog", "spatter", "elastic_transform"}) {
    const Condition condition = {find_corruption(name), 3};
    EXPECT_FALSE(condition.apply(image, 0, "a").equal(condition.apply(image, 0, "b"))) << name;
    EXPECT_FALSE(condition.apply(image, 0, "a").equal(condition.apply(image, 1, "a"))) << name;
  }
}

TEST(ImagenetVariants, HaveThePublishedCounts) {
  const auto total = [](const Indices& outputs) {
    return std::pair(outputs.size(), std::reduce(outputs.begin(), outputs.end()));
  };
  EXPECT_EQ(total(imagenet_r_outputs()), std::pair(size_t{200}, int64_t{86135}));
  EXPECT_EQ(total(imagenet_a_outputs()), std::pair(size_t{200}, int64_t{102178}));
  const auto covered = [](const std::vector<Category>& categories) {
    std::set<int64_t> outputs;
    for (const Category& category : categories) outputs.insert(category.outputs.begin(), category.outputs.end());
    return outputs.size();
  };
  EXPECT_EQ(covered(imagenet9_categories()), 370U);
  EXPECT_EQ(covered(shape_categories()), 207U);
}

}  // namespace
}  // namespace unseen
