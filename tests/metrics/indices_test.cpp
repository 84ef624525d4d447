// Properties of the three indices. Their values are compared with scikit-learn's in tests/commands.
#include "support/helpers.h"
#include "unseen/metrics/knn_index.h"
#include "unseen/metrics/nmi.h"
#include "unseen/metrics/probe.h"
#include "unseen/metrics/separability.h"

namespace unseen {
namespace {

struct Index {
  const char* name;
  Estimate (*score)(const at::Tensor&, const Labels&);
  double (*of_constant_features)(const Labels&);
};

class EveryIndex : public testing::TestWithParam<Index> {
 protected:
  EveryIndex() { at::manual_seed(0); }
  static Estimate score(const at::Tensor& x, const Labels& labels) { return GetParam().score(x, labels); }

 private:
  c10::NoGradGuard inference_;
};

TEST_P(EveryIndex, IsOneWhenClassesAreFarApart) {
  const Labels labels(cycling_classes(103, 4));
  EXPECT_NEAR(score(blobs(labels.classes, 8, 100), labels).value, 1, 1e-12);
}

TEST_P(EveryIndex, IsDefinedOnConstantFeatures) {
  const Labels labels(cycling_classes(100, 4));
  const Estimate estimate = score(at::randn({1, 8}).expand({100, 8}), labels);
  EXPECT_NEAR(estimate.value, GetParam().of_constant_features(labels), 1e-12);
  EXPECT_LT(confidence_interval(estimate, labels).high, 0.4);
}

TEST_P(EveryIndex, IgnoresScaleAndShift) {
  const Labels labels(cycling_classes(120, 3));
  const at::Tensor x = blobs(labels.classes, 8, 2);
  for (const at::Tensor& moved : {x * 1e25, x * 1e-25, x + 1000}) {
    EXPECT_NEAR(score(moved, labels).value, score(x, labels).value, 0.01);
  }
}

TEST_P(EveryIndex, HasIntervalsThatCoverItsMeanOverFreshSamples) {
  const Labels labels(cycling_classes(150, 3));
  std::vector<double> values;
  std::vector<Interval> intervals;
  for (int sample = 0; sample < 200; ++sample) {
    const Estimate estimate = score(blobs(labels.classes, 6, 2), labels);
    values.push_back(estimate.value);
    intervals.push_back(confidence_interval(estimate, labels));
  }
  const Estimate truth = mean_of(values);
  const auto deviation = to_tensor(values).std().item<double>();
  const auto covers = [&](const Interval& interval) {
    return interval.low <= truth.value && truth.value <= interval.high;
  };
  EXPECT_GE(std::ranges::count_if(intervals, covers), 180);
  double width = 0;
  for (const Interval& interval : intervals) width += (interval.high - interval.low) / 200;
  EXPECT_LT(width, 1.4 * 2 * 1.96 * deviation);
}

INSTANTIATE_TEST_SUITE_P(
    All, EveryIndex,
    testing::Values(
        Index{"nmi", [](const at::Tensor& x, const Labels& l) { return nmi(kmeans(x, l.class_count, 10, 0), l); },
              [](const Labels&) { return 0.0; }},
        Index{"knn", [](const at::Tensor& x, const Labels& labels) { return knn_index(x, labels); }, chance_knn_index},
        Index{"probe",
              [](const at::Tensor& x, const Labels& l) {
                return probe_accuracy(x, l, assign_folds(l, 5, Random(0, "")));
              },
              chance_accuracy}),
    [](const auto& tested) { return tested.param.name; });

TEST(Nmi, OneClusterAgainstTwoClassesIsExactlyZero) { EXPECT_EQ(nmi({0, 0, 0, 0}, {0, 0, 1, 1}).value, 0); }

TEST(Groups, KeepNearCopiesFromPassingForSeparation) {
  const c10::NoGradGuard inference;
  at::manual_seed(0);
  const Indices groups = cycling_classes(400, 40);
  const at::Tensor x = at::randn({40, 64}).repeat({10, 1}) + at::randn({400, 64}) * 0.01;  // No trace of the class.
  const Labels leaky(cycling_classes(400, 2));
  const Labels grouped(leaky.classes, groups);
  const auto probe = [&](const Labels& labels) {
    return probe_accuracy(x, labels, assign_folds(labels, 5, Random(0, "")));
  };
  EXPECT_GT(probe(leaky).value, 0.99);
  EXPECT_LT(confidence_interval(probe(grouped), grouped).low, 0.5);
  EXPECT_LT(confidence_interval(knn_index(x, grouped), grouped).low, chance_knn_index(grouped));
}

TEST(Groups, NoiseIsRarelySaidToBeatChanceByAnyIndex) {
  at::manual_seed(0);
  for (const int64_t groups : {4, 20}) {
    const Labels labels(cycling_classes(100, groups / 2), cycling_classes(100, groups));
    Indices claims(3);
    for (int sample = 0; sample < 20; ++sample) {
      std::vector<at::Tensor> layers(8);
      for (at::Tensor& layer : layers)
        layer = at::randn({groups, 8}).repeat({100 / groups, 1}) + at::randn({100, 8}) * 0.3;
      const Separability scores = score_layers(layers, first_indices(100), labels, {}, {.threads = 2}, "");
      for (size_t i = 0; i < claims.size(); ++i) claims[i] += static_cast<int>(scores.curves[i].beats_chance);
    }
    EXPECT_LE(std::ranges::max(claims), 2) << groups << " groups: " << testing::PrintToString(claims);
  }
}

TEST(Ranking, TiesEqualLayersAndSeparatesWorseOnes) {
  const c10::NoGradGuard inference;
  at::manual_seed(0);
  const Labels labels(cycling_classes(150, 3));
  int all_tied = 0;
  for (int sample = 0; sample < 100; ++sample) {
    std::vector<Estimate> layers;
    for (const double distance : {0.5, 2.5, 2.5, 2.5})
      layers.push_back(knn_index(blobs(labels.classes, 6, distance), labels));
    const Indices tied = rank(layers, labels).tied;
    EXPECT_NE(tied.front(), 0);
    all_tied += static_cast<int>(tied.size() == 3);
  }
  EXPECT_GE(all_tied, 85);
}

}  // namespace
}  // namespace unseen
