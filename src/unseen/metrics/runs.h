#pragma once

#include "unseen/metrics/classification.h"

namespace unseen {

/// What several runs of one method, each with a seed of its own, got right on the same images.
struct Runs {
  std::vector<std::vector<double>> right;  ///< For each run, 0 or 1 for each image.

  std::vector<double> accuracies() const;
  /// For each image, the share of the runs that got it right.
  std::vector<double> shares() const;
};

/// The standard deviation of the values themselves, as papers give it over seeds.
double population_deviation(const std::vector<double>& values);

/// The mean accuracy. Its interval allows for the choice of images and, with several runs, of seeds.
Rate accuracy(const Runs& runs, const Labels& labels);

/// The same for `runs` minus `baseline`, which has one run, or one for each of the same seeds.
Rate gain(const Runs& runs, const Runs& baseline, const Labels& labels);

}  // namespace unseen
