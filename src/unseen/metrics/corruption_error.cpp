#include "unseen/metrics/corruption_error.h"

#include <cmath>
#include <numeric>

namespace unseen {

ScaledErrors::ScaledErrors(const std::vector<CorruptionError>& own, const std::vector<CorruptionError>& baseline,
                           bool as_printed) {
  const auto kept = [as_printed](double value) { return as_printed ? std::round(1000 * value) / 1000 : value; };
  const auto ratio = [&](double ours, double theirs) {
    return theirs > 1e-12 ? kept(ours / theirs) : NAN;  // Equal means can differ by their rounding.
  };
  for (size_t i = 0; i < own.size(); ++i) {
    ce.push_back(ratio(kept(own[i].corrupted), baseline[i].corrupted));
    relative_ce.push_back(
        ratio(kept(own[i].corrupted) - kept(own[i].clean), baseline[i].corrupted - baseline[i].clean));
  }
  mce = kept(std::reduce(ce.begin(), ce.end()) / static_cast<double>(own.size()));
  relative_mce = kept(std::reduce(relative_ce.begin(), relative_ce.end()) / static_cast<double>(own.size()));
}

}  // namespace unseen
