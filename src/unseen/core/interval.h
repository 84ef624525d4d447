#pragma once

#include "unseen/core/json.h"

namespace unseen {

/// A 95% confidence interval.
struct Interval {
  double low = 0;
  double high = 0;
};

inline void to_json(Json& json, const Interval& interval) { json = {interval.low, interval.high}; }

inline void from_json(const Json& json, Interval& interval) { interval = {json.at(0), json.at(1)}; }

}  // namespace unseen
