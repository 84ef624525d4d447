#pragma once

#include "unseen/commands/shift/outcome.h"

namespace unseen::shift {

/// Adds the estimate for one set that has no labels.
void add_estimate(const std::string& name, const Side& clean, const Features& features, const Judge& judge,
                  uint64_t seed, Result& result);

/// Adds how far off the estimate was on the corrupted sets, whose labels are known.
void add_estimator_error(const Outcomes& outcomes, Result& result);

}  // namespace unseen::shift
