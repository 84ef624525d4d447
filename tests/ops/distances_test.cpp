#include "unseen/ops/distances.h"

#include "support/helpers.h"
#include "unseen/core/runtime.h"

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

TEST(RowBank, GivesTheSameBitsWhenIdleThreadsHelp) {
  at::manual_seed(0);
  const at::Tensor rows = at::randn({3000, 300});
  const at::Tensor x = at::randn({101, 300});
  const auto product = [&](int64_t threads) {
    at::Tensor result;
    Runtime{threads}.for_each(1, [&](int64_t) { result = RowBank(rows).dot(x); });
    return result;
  };
  EXPECT_TRUE(product(3).equal(product(1)));
  EXPECT_LT(relative_error(product(3), x.mm(rows.t())), 1e-5);
}

TEST(Distances, ConstantColumnsCentreToExactlyZero) {
  EXPECT_FALSE(Centred(at::randn({1, 9}).expand({777, 9})).rows.any().item<bool>());
}

}  // namespace unseen::ops
