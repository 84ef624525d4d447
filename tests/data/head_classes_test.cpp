#include "unseen/data/head_classes.h"

#include "support/helpers.h"

namespace unseen {
namespace {

Indices outputs_for(const Strings& classes, const HeadClasses& head) {
  Indices outputs;
  for (const ClassMatch& match : match_classes({.classes = classes}, head)) outputs.push_back(match.output);
  return outputs;
}

TEST(HeadClasses, MatchesByNameNeverByPosition) {
  EXPECT_EQ(outputs_for({"Cat", "sea_lion"}, head_classes({"sea lion", "cat", "bird"})), (Indices{1, 0}));
  EXPECT_EQ(outputs_for({"A", "a"}, head_classes({"a", "A"})), (Indices{1, 0}));
}

TEST(HeadClasses, NumbersAreOutputsUnlessTheHeadIsNamedByNumerals) {
  EXPECT_EQ(outputs_for({"0", "10", "100", "2"}, imagenet_classes()), (Indices{0, 10, 100, 2}));
  EXPECT_EQ(outputs_for({"1", "10", "2"}, head_classes({"1", "10", "2"})), (Indices{0, 1, 2}));
  EXPECT_TRUE(has(error_of([] { outputs_for({"1", "2"}, head_classes({"cat", "dog"})); }), "no output for 1 of"));
}

TEST(HeadClasses, KnowsWordNetIdsAndSynonyms) {
  EXPECT_EQ(outputs_for({"n01443537", "n15075141_paper", "Tinca tinca"}, imagenet_classes()), (Indices{1, 999, 0}));
}

TEST(HeadClasses, RefusesANameThatTwoOutputsShare) {
  EXPECT_TRUE(has(error_of([] { outputs_for({"crane"}, imagenet_classes()); }), "134 (n02012849 crane) or 517"));
  EXPECT_TRUE(has(error_of([] { outputs_for({"maillot"}, imagenet_classes()); }), "638"));
}

TEST(HeadClasses, AnotherHeadOfAThousandGetsNoImageNetIds) {
  EXPECT_TRUE(has(error_of([] { outputs_for({"n01443537"}, head_classes(Strings(1000, "bird"))); }), "no output"));
}

}  // namespace
}  // namespace unseen
