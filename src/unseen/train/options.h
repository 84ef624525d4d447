#pragma once

#include <functional>
#include <map>
#include <string>

#include "unseen/core/options.h"

namespace unseen {

struct TrainOptions {
  int64_t steps = 500;
  int64_t batch_size = 32;
  int64_t micro_batch = 0;
  std::string optimizer = "adamw";
  double lr = 0;
  double weight_decay = 0;
  double momentum = 0.9;
  std::string schedule = "linear";
  double warmup = 0.05;
  Strings drops;
  double clip = 1;
  Strings augment;
  std::string freeze;
  int64_t every = 100;

  // No option sets these.
  double own_rate = 1;                          ///< The objective's own tensors learn this many times as fast.
  std::map<std::string, double> rates;          ///< Further factors, for the tensors whose names start so.
  bool decays_all = false;                      ///< Biases, norms and embeddings too.
  std::function<double(int64_t done)> rate_at;  ///< In place of the schedule.

  void describe(Fields& fields);
  /// Throws for what the limits of single options let through, and for a `precision` that cannot train.
  void validate(const std::string& precision) const;

  double highest_rate() const { return lr > 0 ? lr : optimizer == "adamw" ? 1e-4 : 0.01; }
  /// For the update that follows `done` earlier ones.
  double learning_rate(int64_t done) const;
};

}  // namespace unseen
