#include <gtest/gtest.h>

#include "unseen/core/random.h"
#include "unseen/metrics/conformal.h"
#include "unseen/metrics/coreset.h"
#include "unseen/metrics/localisation.h"
#include "unseen/metrics/roc.h"

namespace unseen {
namespace {

at::Tensor uniform_rows(int64_t rows, int64_t width, uint64_t seed) {
  at::Tensor x = at::empty({rows, width}, at::kFloat);
  Random random(seed, "rows");
  for (float& value : elements<float>(x)) value = static_cast<float>(random.uniform() - 0.5);
  return x;
}

TEST(Coreset, EachRowIsTheFarthestFromThoseBeforeIt) {
  for (const int64_t rows : {5, 900, 3000}) {
    const at::Tensor x = uniform_rows(rows, 6, rows);
    const Indices chosen = coreset(x, rows / 2, {.threads = 3});
    ASSERT_EQ(std::ssize(chosen), rows / 2);
    EXPECT_EQ(chosen, coreset(x, rows / 2, {}));
    at::Tensor distances = (x - x[chosen[0]]).square().sum(1);
    for (const int64_t row : std::span(chosen).subspan(1)) {
      ASSERT_NEAR(distances[row].item<double>(), distances.max().item<double>(), 1e-6);
      distances = distances.minimum((x - x[row]).square().sum(1));
    }
  }
}

TEST(Coreset, NoRowIsChosenTwice) {
  const Indices chosen = coreset(uniform_rows(3, 4, 0).repeat({50, 1}), 150, {});
  EXPECT_EQ(std::set(chosen.begin(), chosen.end()).size(), chosen.size());
  EXPECT_GE(chosen.size(), 3);
}

TEST(Calibration, FlagsNoMoreOfTheRanksThanTheRate) {
  for (const double rate : {0.01, 0.05, 0.1, 0.3, 0.99}) {
    const int64_t needed = Calibration::images_needed(rate);
    EXPECT_TRUE(needed == 1 || 1.0 / needed > rate);
    for (const int64_t size : {needed, needed + 1, 3 * needed + 2}) {
      const Indices ranks = first_indices(size);
      const double threshold = Calibration({ranks.begin(), ranks.end()}).threshold(rate);
      const double flagged = (size - threshold) / (size + 1);  // Of the gaps that a further score may fall in.
      EXPECT_LE(flagged, rate + 1e-12);
      EXPECT_GT(flagged + 1.0 / (size + 1), rate);
    }
  }
}

TEST(Roc, WeightsAreRepeats) {
  const std::vector<uint8_t> inlier_weights = {2, 0, 1, 3};
  const std::vector<uint8_t> outlier_weights = {0, 2, 1};
  const DetectionRates weighted = Roc({1, 2, 3, 4}, {0, 3, 5}, {1, 1, 0, 1}).rates(inlier_weights, outlier_weights);
  EXPECT_EQ(weighted, Roc({1, 1, 3, 4, 4, 4}, {3, 3, 5}, {1, 1, 0, 1, 1, 1}).rates());
}

TEST(MeanAuroc, PerfectSeparationOfFewOutliersProvesLittle) {
  MeanAuroc auroc(1000, 1003);
  auroc.add(Roc(std::vector<double>(1000), {1, 1, 1}), 1000, 1);
  EXPECT_EQ(auroc.estimate().value, 1);
  EXPECT_LT(auroc.interval(Labels(Indices(1003))).low, 0.8);
}

TEST(Localisation, TiesCountAsInTheAreaUnderTheCurve) {
  const at::Tensor map = (uniform_rows(12, 12, 1) * 5).round();
  const at::Tensor mask = uniform_rows(12, 12, 2) + map / 9 > 0.3;
  const auto scores = [&](const at::Tensor& where) { return to_vector<double>(map.masked_select(where)); };
  EXPECT_NEAR(localisation([&](int64_t) { return map.clone(); }, {mask}, {}).pixel_auroc,
              Roc(scores(mask.logical_not()), scores(mask)).rates().front(), 1e-12);
  // A constant map gives the diagonal, whose area up to 0.3 is 0.15 of the most there could be.
  EXPECT_NEAR(localisation([&](int64_t) { return map * 0; }, {mask}, {}).aupro, 0.15, 1e-12);
}

}  // namespace
}  // namespace unseen
