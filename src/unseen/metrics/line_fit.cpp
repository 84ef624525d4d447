#include "unseen/metrics/line_fit.h"

#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

#include "unseen/core/random.h"

namespace unseen {
namespace {

struct Point {
  double x = 0;
  double y = 0;
};

/// Sums over points, taken from the first of them, so that the variance of equal values is exactly zero.
struct Moments {
  explicit Moments(Point first) : origin(first) {}

  void add(Point point) {
    const double dx = point.x - origin.x;
    const double dy = point.y - origin.y;
    ++count;
    x += dx;
    y += dy;
    xx += dx * dx;
    xy += dx * dy;
    yy += dy * dy;
  }

  double covariance() const { return xy - x * y / count; }

  Line line() const {
    const double slope = covariance() / (xx - x * x / count);
    return {slope, origin.y + y / count - slope * (origin.x + x / count)};
  }

  std::optional<double> correlation() const {
    if (xx == 0 || yy == 0) return std::nullopt;
    return covariance() / std::sqrt((xx - x * x / count) * (yy - y * y / count));
  }

  Point origin;
  double count = 1;
  double x = 0;
  double y = 0;
  double xx = 0;
  double xy = 0;
  double yy = 0;
};

Moments moments_of(const std::vector<double>& x, const std::vector<double>& y) {
  Moments moments({x[0], y[0]});
  for (size_t i = 1; i < x.size(); ++i) moments.add({x[i], y[i]});
  return moments;
}

std::vector<Line> resampled_lines(const std::vector<double>& x, const std::vector<double>& y, int64_t resamples,
                                  const Runtime& runtime) {
  constexpr int64_t block = 1000;
  std::vector<Line> lines(resamples);
  runtime.for_each((resamples + block - 1) / block, [&](int64_t job) {
    QuickRandom random(runtime.seed, "bootstrap " + std::to_string(job));
    const auto draw = [&] {
      const int64_t i = random.below(std::ssize(x));
      return Point{x[i], y[i]};
    };
    for (int64_t done = job * block; done < std::min(resamples, (job + 1) * block);) {
      Moments moments(draw());
      for (size_t i = 1; i < x.size(); ++i) moments.add(draw());
      if (moments.xx > 0) lines[done++] = moments.line();
    }
  });
  return lines;
}

/// The middle 95% of what `of` gives for the lines, with each end rounded outwards to one of the values.
template <class Value>
Interval middle_of(const std::vector<Line>& lines, Value of) {
  const auto outside = static_cast<size_t>(0.025 * static_cast<double>(lines.size() - 1));
  const auto end = [&](double sign) {
    // The first few lines show about where the end is, so that only the values beyond that need be ordered.
    constexpr size_t sampled = 1000;
    std::vector<double> values;
    for (const Line& line : std::span(lines).first(std::min(sampled, lines.size()))) values.push_back(sign * of(line));
    std::ranges::nth_element(values, values.begin() + std::ssize(values) / 20);
    for (const double limit : {values[values.size() / 20], HUGE_VAL}) {
      values.clear();
      for (const Line& line : lines) {
        if (const double value = sign * of(line); value <= limit) values.push_back(value);
      }
      if (values.size() > outside) break;
    }
    std::ranges::nth_element(values, values.begin() + static_cast<ptrdiff_t>(outside));
    return sign * values[outside];
  };
  return {end(1), end(-1)};
}

double probit(double rate) {
  return rate <= 0 ? -HUGE_VAL : rate >= 1 ? HUGE_VAL : -std::numbers::sqrt2 * boost::math::erfc_inv(2 * rate);
}

}  // namespace

const std::vector<Scale>& scales() {
  static const std::vector<Scale> all = {
      {"linear", [](double rate) { return rate; }, [](double place) { return place; }},
      {"probit", probit, [](double place) { return std::erfc(-place / std::numbers::sqrt2) / 2; }},
      {"logit", [](double rate) { return std::log(rate / (1 - rate)); },
       [](double place) { return 1 / (1 + std::exp(-place)); }}};
  return all;
}

std::optional<LineFit> fit_line(const std::vector<double>& x, const std::vector<double>& y, int64_t resamples,
                                const Runtime& runtime) {
  constexpr int64_t grid_points = 200;
  if (x.size() < 3) return std::nullopt;
  const Moments moments = moments_of(x, y);
  if (moments.xx == 0) return std::nullopt;
  const std::vector<Line> lines = resampled_lines(x, y, resamples, runtime);
  LineFit fit = {.line = moments.line(),
                 .slope_interval = middle_of(lines, [](const Line& line) { return line.slope; }),
                 .intercept_interval = middle_of(lines, [](const Line& line) { return line.intercept; }),
                 .grid = std::vector<double>(grid_points),
                 .band = std::vector<Interval>(grid_points)};
  if (const std::optional<double> r = moments.correlation()) fit.r_squared = *r * *r;
  const auto range = std::ranges::minmax(x);
  runtime.for_each(grid_points, [&](int64_t i) {
    fit.grid[i] = std::lerp(range.min, range.max, static_cast<double>(i) / (grid_points - 1));
    fit.band[i] = middle_of(lines, [place = fit.grid[i]](const Line& line) { return line.at(place); });
  });
  return fit;
}

std::vector<double> ranks_of(const std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted, std::greater());
  std::vector<double> ranks;
  for (const double value : values) {
    const auto equal = std::ranges::equal_range(sorted, value, std::greater());
    ranks.push_back(static_cast<double>(equal.begin() - sorted.begin()) + static_cast<double>(equal.size() + 1) / 2);
  }
  return ranks;
}

std::optional<double> rank_correlation(const std::vector<double>& x, const std::vector<double>& y) {
  return moments_of(ranks_of(x), ranks_of(y)).correlation();
}

}  // namespace unseen
