#pragma once

#include "unseen/metrics/estimate.h"
#include "unseen/metrics/kmeans.h"

namespace unseen {

/// 2 I(U; V) / (H(U) + H(V)): mutual information over the arithmetic mean of the entropies. 0 if either is constant.
Estimate nmi(const Indices& clusters, const Indices& classes);

/// The NMI of the restart with the lowest inertia. On another sample a rival with nearly the same inertia could have
/// won, so the spread of their NMIs counts as variance.
Estimate nmi(const std::vector<Clustering>& restarts, const Labels& labels);

/// The expected NMI when rows, or whole groups if that gives more, are dealt to clusters at random.
double chance_nmi(const Labels& labels);

}  // namespace unseen
