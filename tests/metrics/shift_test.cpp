#include <ATen/ops/cdist.h>

#include "support/helpers.h"
#include "unseen/metrics/classification.h"
#include "unseen/metrics/drift.h"
#include "unseen/metrics/neighbours.h"
#include "unseen/metrics/selection_frequency.h"

namespace unseen {
namespace {

TEST(Gap, IntervalsCoverTheTruthAndPairingNarrowsThem) {
  constexpr int trials = 300;
  Random random(0, "gaps");
  for (const auto& [rows, broken] : {std::pair(30, 0.2), std::pair(150, 0.03), std::pair(150, 0.4)}) {
    const Labels labels((Indices(rows)));
    int covered = 0;
    int narrower = 0;
    for (int trial = 0; trial < trials; ++trial) {
      std::vector<double> clean;
      std::vector<double> shifted(rows);
      for (double& right : shifted) {
        right = clean.emplace_back(random.uniform() < 0.7);
        if (random.uniform() < broken) right = 0;
      }
      const Interval paired = paired_difference(clean, shifted, labels).interval;
      const Interval apart = difference(accuracy(clean, labels), accuracy(shifted, labels)).interval;
      covered += paired.low <= 0.7 * broken && 0.7 * broken <= paired.high ? 1 : 0;
      narrower += paired.high - paired.low < apart.high - apart.low ? 1 : 0;
    }
    EXPECT_GE(covered, 0.93 * trials) << rows << " rows, " << broken;
    EXPECT_GE(narrower, 0.95 * trials);
  }
}

TEST(Drift, OfClassMeansIsNoneWithoutAShiftAndTheOffsetWithOne) {
  at::manual_seed(0);
  const Labels labels(cycling_classes(600, 100));
  const auto draw = [&] { return at::randn({600, 50}); };
  EXPECT_LT(class_drift(draw(), draw(), labels).value_or(1), 0.12);
  // Two rows are sqrt(2 * 50) apart, and the offset is sqrt(50) long.
  EXPECT_NEAR(class_drift(draw(), draw() + 1, labels).value_or(0), std::sqrt(0.5), 0.03);
  EXPECT_FALSE(paired_drift(draw() * 0 + 3, draw()));
}

TEST(Neighbours, AreThoseOfAFullSort) {
  at::manual_seed(0);
  const at::Tensor points = at::randn({600, 7});
  const auto found = nearest_rows(points, points, 4, {.threads = 3});
  const at::Tensor order = at::cdist(points.to(at::kDouble), points.to(at::kDouble)).argsort(int64_t{1});
  for (int64_t row = 0; row < 600; ++row) {
    for (int64_t k = 0; k < 4; ++k) ASSERT_EQ(found[row][k].row, order[row][k + 1].item<int64_t>());
  }
  EXPECT_EQ(nearest_rows(points.slice(0, 0, 1), points.slice(0, 0, 2), 4, {}).front().size(), 2U);
}

TEST(SelectionFrequency, TheJackknifeRemovesMuchOfTheBiasOfNoisyVotes) {
  // An image is judged rightly as often as it is selected, and the new images are the harder.
  constexpr int images = 40'000;
  Random random(0, "votes");
  const auto voted = [&](double frequency) {
    Votes votes = {0, 10};
    for (int i = 0; i < votes.annotators; ++i) votes.selected += random.uniform() < frequency ? 1 : 0;
    return votes;
  };
  std::vector<Votes> originals;
  std::vector<Votes> fresh;
  std::vector<float> right;
  for (int i = 0; i < images; ++i) {
    originals.push_back(voted(std::cbrt(random.uniform())));  // Whose mean is 0.75.
    const double frequency = random.uniform();
    fresh.push_back(voted(frequency));
    right.push_back(random.uniform() < frequency ? 1 : 0);
  }
  const AdjustedAccuracy adjusted = adjust_for_selection(originals, fresh, to_tensor(right).unsqueeze(0), 0);
  EXPECT_NEAR(adjusted.plug_in[0], (7.5 + 1) / 12, 0.008);  // Laplace's rule of succession.
  EXPECT_NEAR(adjusted.jackknife[0], 10 * 8.5 / 12 - 9 * 7.75 / 11, 0.012);
}

}  // namespace
}  // namespace unseen
