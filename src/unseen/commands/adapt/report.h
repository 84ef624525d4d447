#pragma once

#include "unseen/commands/adapt/runs.h"

namespace unseen::adapt {

/// Sets each method beside source-only.
void report(const std::vector<Pair>& pairs, const std::vector<std::vector<Outcome>>& outcomes, uint64_t first_seed,
            Result& result);

}  // namespace unseen::adapt
