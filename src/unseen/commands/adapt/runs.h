#pragma once

#include "unseen/commands/adapt/pairs.h"

namespace unseen::adapt {

constexpr const char* source_only = "source-only";

/// What one method made of one pair.
struct Outcome {
  std::string method;
  std::vector<Indices> predictions;  ///< For each seed, a class of the source for each test image.
  std::vector<double> losses;        ///< These three are of the first seed.
  double seconds_per_step = 0;
  std::string checkpoint;  ///< Empty if nothing is saved.
};

/// Trains, or resumes, every run. For each pair it gives source-only, and then the methods.
std::vector<std::vector<Outcome>> run_all(const AdaptOptions& options, const std::vector<Pair>& pairs,
                                          const Checkpoint& checkpoint, const NativeModel& model,
                                          const Context& context);

}  // namespace unseen::adapt
