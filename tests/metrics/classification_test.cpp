#include "unseen/metrics/classification.h"

#include "support/helpers.h"

namespace unseen {

TEST(Predict, EqualLogitsGoToTheLowestOutputAndAreFlagged) {
  const std::vector<Prediction> rows = predict(at::randn({2, 4}).zero_(), {0, 3}, first_indices(4));
  EXPECT_EQ(rows[0].truth_rank, 1);
  EXPECT_EQ(rows[1].truth_rank, 4);
  EXPECT_EQ(rows[1].output, 0);
  EXPECT_TRUE(rows[1].tied);
  EXPECT_DOUBLE_EQ(rows[1].confidence, 0.25);
}

TEST(Predict, OnlyAllowedOutputsCompete) {
  const Prediction row = predict(to_tensor<float>({900, 1, 2}).unsqueeze(0), {2}, {1, 2}).front();
  EXPECT_EQ(row.output, 2);
  EXPECT_EQ(row.truth_rank, 1);
}

TEST(Accuracy, GroupsThatAgreeWithinThemselvesWidenTheInterval) {
  const Indices classes = cycling_classes(200, 2);
  const std::vector<double> right(classes.begin(), classes.end());
  const Interval alone = accuracy(right, Labels(classes)).interval;
  const Interval grouped = accuracy(right, Labels(classes, cycling_classes(200, 10))).interval;
  EXPECT_GT(grouped.high - grouped.low, 3 * (alone.high - alone.low));
}

}  // namespace unseen
