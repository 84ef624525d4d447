#include "unseen/metrics/runs.h"

#include <gtest/gtest.h>

namespace unseen {
namespace {

TEST(Runs, TheIntervalOfAGainCoversTheTruthWhenImagesAndSeedsBothVary) {
  constexpr int64_t images = 200;
  constexpr int trials = 300;
  const Labels labels(Indices(images, 0));
  Random random(0, "runs");
  int covered = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<double> hardness(images);
    std::ranges::generate(hardness, [&] { return random.uniform(); });
    const auto runs_around = [&](double mean) {
      Runs runs = {std::vector<std::vector<double>>(3)};
      for (std::vector<double>& right : runs.right) {
        const double skill = mean + 0.04 * random.normal();
        for (const double level : hardness) right.push_back(level < skill ? 1 : 0);
      }
      return runs;
    };
    const Interval interval = gain(runs_around(0.65), runs_around(0.6), labels).interval;
    covered += interval.low < 0.05 && interval.high > 0.05 ? 1 : 0;
  }
  EXPECT_GT(covered, 0.92 * trials);
}

}  // namespace
}  // namespace unseen
