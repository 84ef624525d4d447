#pragma once

#include <map>

#include "unseen/core/random.h"
#include "unseen/core/tensor.h"

/// Choosing a test set by its annotators' votes (Recht et al. 2019), and the bias that this leaves (Engstrom et al.
/// 2020, arXiv:2005.09619).
namespace unseen {

/// How many annotators accepted an image for its class, of how many who saw it.
struct Votes {
  int64_t selected = 0;
  int64_t annotators = 0;

  double frequency() const { return static_cast<double>(selected) / static_cast<double>(annotators); }
};

// Each gives positions among the candidates of one class: `count` of them, or fewer if no more qualify.

/// Those whose frequencies, in five bins, follow the `originals`. A bin that runs short takes from the next one up.
Indices matched_frequency(const std::vector<Votes>& candidates, const std::vector<Votes>& originals, int64_t count,
                          Random random);
/// At random, from those with at least that frequency.
Indices above_threshold(const std::vector<Votes>& candidates, double threshold, int64_t count, Random random);
/// The highest frequencies; of equal ones, those with more annotators, and then the first.
Indices top_images(const std::vector<Votes>& candidates, int64_t count);

/// Accuracy on new images, reweighted to the selection frequencies of the original ones.
struct AdjustedAccuracy {
  std::vector<double> plug_in;    ///< For each model.
  std::vector<double> jackknife;  ///< The same, extrapolated to infinitely many annotators.
  /// The models' mean plug-in estimate with all annotators and with a few less. The jackknife takes it to be a line in
  /// 1 / annotators.
  std::map<int64_t, double> by_annotators;
  double lost = 0;  ///< The share of the original images whose count of votes no new image has, and which is left out.
};

/// Every image has the same number of annotators, two or more. `right` is [models, new images], of 0 and 1.
AdjustedAccuracy adjust_for_selection(const std::vector<Votes>& originals, const std::vector<Votes>& fresh,
                                      const at::Tensor& right, uint64_t seed);

}  // namespace unseen
