#pragma once

#include <optional>
#include <string>

#include "unseen/core/interval.h"
#include "unseen/core/runtime.h"
#include "unseen/core/tensor.h"

/// The line that many models' accuracies on two test sets follow (Recht et al. 2019, arXiv:1902.10811).
namespace unseen {

struct Scale {
  std::string name;
  double (*warp)(double rate);  ///< Infinite at 0 and 1, unless it is linear.
  double (*unwarp)(double place);
};

/// "linear", "probit" and "logit".
const std::vector<Scale>& scales();

struct Line {
  double slope = 0;
  double intercept = 0;

  double at(double x) const { return slope * x + intercept; }
};

struct LineFit {
  Line line;
  std::optional<double> r_squared;  ///< Nothing if y is constant.
  Interval slope_interval;
  Interval intercept_interval;
  std::vector<double> grid;    ///< Evenly over the range of x,
  std::vector<Interval> band;  ///< and the line's interval at each.
};

/// Least squares, with percentile intervals from resampling the points. Nothing unless there are three points, and x
/// varies.
std::optional<LineFit> fit_line(const std::vector<double>& x, const std::vector<double>& y, int64_t resamples,
                                const Runtime& runtime);

/// 1 for the largest. Equal values share the mean of their places.
std::vector<double> ranks_of(const std::vector<double>& values);

/// Spearman's. Nothing if either is constant.
std::optional<double> rank_correlation(const std::vector<double>& x, const std::vector<double>& y);

}  // namespace unseen
