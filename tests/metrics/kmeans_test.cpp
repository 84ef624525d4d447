#include "unseen/metrics/kmeans.h"

#include "unseen/metrics/labels.h"

#include "support/helpers.h"

namespace unseen {
namespace {

class KMeans : public testing::TestWithParam<int> {};

// A step skips the centres that did not move, which must never leave a row with the wrong one.
TEST_P(KMeans, EndsWithEveryRowAtTheNearestMean) {
  at::manual_seed(GetParam());
  const int64_t k = 5 + 7 * GetParam();
  const at::Tensor x = blobs(cycling_classes(900, 6), 8, /*distance=*/GetParam() % 4);
  for (const Clustering& run : kmeans(x, k, /*restarts=*/3, GetParam())) {
    const at::Tensor clusters = to_tensor(run.clusters);
    const at::Tensor sizes = to_tensor(histogram(run.clusters, k)).unsqueeze(1);
    const at::Tensor means = x.new_zeros({k, 8}).index_add_(0, clusters, x) / sizes;
    const at::Tensor distances = (x.unsqueeze(1) - means).square().sum(2);
    EXPECT_TRUE(distances.argmin(1).equal(clusters));
    EXPECT_NEAR(distances.amin(1).sum().item<double>() / run.inertia, 1, 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, KMeans, testing::Range(0, 8));

}  // namespace
}  // namespace unseen
