#include "unseen/metrics/confidence.h"

#include <gtest/gtest.h>

#include "unseen/metrics/sign_flip.h"

namespace unseen {
namespace {

/// Each is right as often as its confidence, less the `excess`, says.
std::vector<Prediction> draw(int64_t count, double excess, double least, Random& random) {
  std::vector<Prediction> predictions(count);
  for (Prediction& prediction : predictions) {
    prediction.confidence = least + (1 - least) * random.uniform();
    prediction.truth_rank = random.uniform() < prediction.confidence - excess ? 1 : 2;
  }
  return predictions;
}

TEST(Reliability, RarelyBlamesACalibratedClassifierAndCatchesAnother) {
  Random random(0, "reliability");
  const Labels labels{Indices(300)};
  int blamed = 0;
  int covered = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const Reliability sound(draw(300, 0, 0.3, random), labels, seed);
    const Reliability boastful(draw(300, 0.25, 0.3, random), labels, seed);
    blamed += sound.error > sound.chance_error ? 1 : 0;
    covered += boastful.excess.interval.low < 0.25 && boastful.excess.interval.high > 0.25 ? 1 : 0;
    EXPECT_GT(boastful.error, boastful.chance_error);
  }
  EXPECT_LE(blamed, 11);
  EXPECT_GE(covered, 89);
}

TEST(ThresholdedConfidence, CoversTheAccuracyWhereNothingHasShifted) {
  Random random(0, "estimate");
  int covered = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const std::vector<Prediction> clean = draw(200, 0, 0.5, random);
    const Rate rate = thresholded_confidence(clean, right_within(clean, 1), draw(200, 0, 0.5, random), seed);
    covered += rate.interval.low < 0.75 && rate.interval.high > 0.75 ? 1 : 0;
  }
  EXPECT_GE(covered, 89);
}

TEST(ChanceOfFall, CountsGroupsAndNotTheirRows) {
  const std::vector<double> changes(12, -1);
  EXPECT_NEAR(chance_of_fall(changes, Labels(Indices(12), {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2}), 0), 1.0 / 8, 0.01);
  EXPECT_LT(chance_of_fall(changes, Labels(Indices(12)), 0), 0.001);
  EXPECT_EQ(chance_of_fall(std::vector<double>(12), Labels(Indices(12)), 0), 1);
}

}  // namespace
}  // namespace unseen
