#pragma once

#include "unseen/metrics/labels.h"

namespace unseen {

/// How often the sum of the `changes` would be as low as it is, if each group's were as likely to have the other sign.
/// On changes of -1, 0 and 1 it is McNemar's exact test, one-sided, to within the error of its 20,000 draws.
double chance_of_fall(const std::vector<double>& changes, const Labels& labels, uint64_t seed);

}  // namespace unseen
