#pragma once

#include "unseen/commands/divided_data.h"
#include "unseen/metrics/separability.h"
#include "unseen/train/run_folder.h"

namespace unseen {

/// Measures a model that is being fine-tuned: its accuracy, and every layer on the seen and the unseen classes.
struct FinetuneMonitor {
  const NativeModel& model;
  const DividedData& data;
  const Context& context;
  const RunFolder& folder;
  Strings outputs;           ///< The seen class of each of the head's outputs; empty if it is not a head for them.
  bool head_is_new = false;  ///< And so is not scored before it has been trained.
  PoolOptions pooling;
  SeparabilityOptions scoring;
  int64_t seen_clusters = 0;
  Strings augmentations;  ///< Of the images that are scored.

  /// Adds an entry to the history, and saves the model as the best one if it is.
  void operator()(Journal& journal) const;

 private:
  Features pass(const Dataset& part, Journal& journal) const;
  Json scores(const Features& features, int64_t clusters) const;
  void keep_if_best(Json& entry, Journal& journal) const;
};

}  // namespace unseen
