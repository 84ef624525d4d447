#include "unseen/metrics/sign_flip.h"

#include <numeric>

namespace unseen {

double chance_of_fall(const std::vector<double>& changes, const Labels& labels, uint64_t seed) {
  constexpr int64_t flips = 20'000;
  std::vector<double> by_group(labels.group_count);
  for (int64_t row = 0; row < labels.size(); ++row) by_group[labels.groups[row]] += changes[row];
  std::erase(by_group, 0);
  const double observed = std::reduce(by_group.begin(), by_group.end());
  QuickRandom random(seed, "signs");
  int64_t as_low = 1;
  for (int64_t flip = 1; flip < flips; ++flip) {
    double sum = 0;
    for (const double change : by_group) sum += (random.bits() & 1) == 0 ? change : -change;
    if (sum <= observed + 1e-9) ++as_low;
  }
  return static_cast<double>(as_low) / flips;
}

}  // namespace unseen
