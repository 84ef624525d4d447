#include "unseen/metrics/corruption_error.h"

#include "support/helpers.h"
#include "unseen/data/corruptions/corruption.h"

namespace unseen {
namespace {

/// Accuracies in the order of the tables of Ren et al. (2022), against the baseline that we ship.
ScaledErrors against_dgcnn(double clean, const std::vector<double>& accuracies) {
  std::vector<CorruptionError> own;
  std::vector<CorruptionError> baseline;
  for (const char* name : {"scale", "jitter", "dropout_global", "dropout_local", "add_global", "add_local", "rotate"}) {
    own.push_back({1 - accuracies[own.size()], 1 - clean});
    baseline.push_back({find_corruption(name)->published_error, dgcnn_clean_error});
  }
  return {own, baseline, /*as_printed=*/true};
}

TEST(ScaledErrors, GiveThePublishedFiguresOfModelNetC) {
  const ScaledErrors dgcnn = against_dgcnn(.926, {.906, .684, .752, .793, .705, .725, .785});
  const ScaledErrors pointnet = against_dgcnn(.907, {.881, .797, .876, .778, .121, .562, .591});
  const ScaledErrors rpc = against_dgcnn(.930, {.921, .718, .878, .835, .726, .722, .768});
  const ScaledErrors dgcnn_wolfmix = against_dgcnn(.932, {.907, .774, .827, .881, .916, .886, .903});
  EXPECT_EQ(std::pair(dgcnn.mce, dgcnn.relative_mce), std::pair(1.0, 1.0));
  EXPECT_EQ(std::pair(pointnet.mce, pointnet.relative_mce), std::pair(1.422, 1.488));
  EXPECT_EQ(std::pair(rpc.mce, rpc.relative_mce), std::pair(0.863, 0.778));
  EXPECT_EQ(std::pair(dgcnn_wolfmix.mce, dgcnn_wolfmix.relative_mce), std::pair(0.590, 0.485));
  EXPECT_EQ(against_dgcnn(.933, {.905, .694, .895, .894, .902, .868, .897}).mce, 0.601);
}

TEST(ScaledErrors, AreUndefinedWhereTheBaselineLosesNothing) {
  const ScaledErrors errors({{0.3, 0.1}, {0.3, 0.1}}, {{0.1 + 0.2, 0.3}, {0.6, 0.3}});
  EXPECT_DOUBLE_EQ(errors.mce, 0.75);
  EXPECT_TRUE(std::isnan(errors.relative_ce[0]) && std::isnan(errors.relative_mce));
}

}  // namespace
}  // namespace unseen
