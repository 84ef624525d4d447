#pragma once

#include <array>
#include <vector>

#include "unseen/metrics/estimate.h"

/// How well a score tells outliers from in-distribution rows. Larger is more unusual, and only the order matters.
namespace unseen {

/// The name of each of `DetectionRates`.
constexpr std::array detection_rate_names = {"auroc",   "fpr95_ood_positive", "fpr95_id_positive",
                                             "aupr_in", "aupr_out",           "oscr"};
using DetectionRates = std::array<double, detection_rate_names.size()>;

class Roc {
 public:
  /// `right` says of each inlier whether it was classified correctly; without it, OSCR is NaN. Throws if a side is
  /// empty or a score is NaN.
  Roc(const std::vector<double>& inliers, const std::vector<double>& outliers, const std::vector<double>& right = {});

  /// Equal scores form one threshold. The areas under precision and recall are trapezoids, from (0, 1).
  DetectionRates rates() const;
  /// The same with each row counted as often as its weight says: the inliers' first, and then the outliers'.
  DetectionRates rates(std::span<const uint8_t> inlier_weights, std::span<const uint8_t> outlier_weights) const;
  /// For each inlier and then each outlier, the share of the other side that it is rightly ordered with (DeLong et al.
  /// 1988). Either side's mean is the AUROC.
  std::vector<double> placements() const;
  /// The corners of the curve, as (share of inliers flagged, share of outliers flagged), thinned to about `most`.
  std::vector<std::pair<double, double>> curve(int64_t most) const;

 private:
  struct Row {
    int32_t index = 0;  ///< On its own side.
    bool is_outlier = false;
    bool is_right = false;
    bool ends_tie = false;
  };
  std::vector<Row> rows_;  ///< The most unusual first.
  int64_t inliers_;
  int64_t outliers_;
  bool knows_classes_;
};

/// A mean of AUROCs on one set of inliers, whose rows are numbered together: the inliers, and then each set of
/// outliers.
class MeanAuroc {
 public:
  MeanAuroc(int64_t inliers, int64_t rows) : inliers_(inliers), estimate_{0, std::vector<double>(rows)} {}
  /// The weights must sum to 1. The outliers of `roc` start at `first_row`.
  void add(const Roc& roc, int64_t first_row, double weight);
  const Estimate& estimate() const { return estimate_; }
  Interval interval(const Labels& labels) const;

 private:
  int64_t inliers_;
  Estimate estimate_;
  double outlier_share_ = 0;  ///< One over the effective number of outliers.
};

}  // namespace unseen
