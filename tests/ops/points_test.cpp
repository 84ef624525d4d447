#include "unseen/ops/points.h"

#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include "support/helpers.h"

namespace unseen {
namespace {

TEST(Largest, IsAStableSortAtAnyWidthAndWithTies) {
  at::manual_seed(0);
  for (const int64_t width : {1, 7, 20, 41, 256, 1023}) {
    for (const int64_t levels : {1, 5, 100000}) {
      const at::Tensor scores = at::randint(levels, {3, 4, width}, at::kFloat);
      const at::Tensor order = scores.argsort(/*stable=*/true, -1, /*descending=*/true);
      for (const int64_t count : {int64_t{1}, std::min<int64_t>(20, width), width})
        ASSERT_TRUE(ops::largest(scores, count).equal(order.slice(2, 0, count))) << width << " " << count;
    }
  }
}

TEST(Largest, StaysInsideARowThatHoldsNan) {
  const at::Tensor scores = at::randn({50, 90});
  scores.masked_fill_(scores > 0, NAN)[0].fill_(NAN);
  const at::Tensor places = ops::largest(scores, 20);
  EXPECT_TRUE(places.ge(0).logical_and(places.lt(90)).all().item<bool>());
}

TEST(NearestPoints, AreThoseOfTheExactDistances) {
  at::manual_seed(0);
  for (const int64_t width : {3, 64}) {
    const at::Tensor x = at::randint(9, {2, 101, width}, at::kFloat);
    const at::Tensor squares = (x.unsqueeze(1) - x.unsqueeze(2)).square().sum(3);
    EXPECT_TRUE(ops::nearest_points(x, 20).equal(squares.argsort(/*stable=*/true, -1, false).slice(2, 0, 20)));
  }
}

}  // namespace
}  // namespace unseen
