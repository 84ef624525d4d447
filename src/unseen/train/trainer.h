#pragma once

#include <functional>
#include <vector>

#include "unseen/ops/precision.h"
#include "unseen/train/objective.h"
#include "unseen/train/options.h"
#include "unseen/train/run_folder.h"

namespace unseen {

/// The one training loop. Ranks divide each batch, and add up their gradients.
struct Trainer {
  NativeModel& model;
  Objective& objective;
  std::vector<Stream> streams;
  TrainOptions options;
  ops::Precision precision;  ///< Of the products. Weights, gradients and the optimiser are always in fp32.
  const Runtime& runtime;
  /// Called before the first step, every `options.every` steps and after the last, to add to the journal.
  std::function<void(Journal&)> measure;
  bool saves_model = true;     ///< If it is trained.
  std::string task;            ///< What tells this run from the command's others, if there are any.
  bool keeps_tensors = false;  ///< In the run's file, once it has finished.

  /// Goes on from where the folder's run stopped. Saves the run and the model after each measurement, and every few
  /// minutes. Throws, leaving the folder as it was last saved, if the loss or its gradient is not finite.
  /// If it `keeps_tensors`, or trains only the objective's, they are restored even if the run had finished before.
  void run(RunFolder& folder);
};

}  // namespace unseen
