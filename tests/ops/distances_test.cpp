#include "unseen/ops/distances.h"

#include "support/helpers.h"

namespace unseen::ops {

TEST(Distances, SurviveFarFromTheOriginAtAnyBatchSize) {
  const c10::NoGradGuard inference;
  const Centred points(to_tensor<float>({10000, 10000, 10001, 10000}).view({2, 2}));
  for (const int64_t queries : {1, 25, 2000}) {
    int64_t visited = 0;
    DistanceBank(points.rows)
        .for_each(points.rows[0].expand({queries, 2}), [&](int64_t query, auto distances, float offset) {
          EXPECT_EQ(query, visited++);
          EXPECT_EQ(distances[0] + offset, 0);
          EXPECT_EQ((distances[1] + offset) * points.unit * points.unit, 1);
        });
    EXPECT_EQ(visited, queries);
  }
}

TEST(Distances, ConstantColumnsCentreToExactlyZero) {
  EXPECT_FALSE(Centred(at::randn({1, 9}).expand({777, 9})).rows.any().item<bool>());
}

}  // namespace unseen::ops
