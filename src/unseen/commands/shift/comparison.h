#pragma once

#include "unseen/commands/shift/alignment.h"

namespace unseen::shift {

/// A set of images that the model has run on.
struct Run {
  SharedData data;
  Features features;
};
using SharedRun = std::shared_ptr<const Run>;

SharedRun run_on(const Pass& pass, const SharedData& data, const std::string& name = "");

/// Some rows of a run, judged.
struct Side {
  /// Only the `allowed` outputs compete; or all, if there are none.
  Side(SharedRun judged, Indices chosen, const Judge& judge, const Indices& allowed = {});

  SharedRun run;
  Indices rows;
  Indices truth;
  std::vector<Prediction> predictions;
  std::vector<double> right;
  Labels labels;

  Rate accuracy() const { return unseen::accuracy(right, labels); }
  const std::string& name(int64_t i) const { return run->features.catalog.names[rows[i]]; }
};

struct Gap {
  Rate clean;
  Rate shifted;
  Rate gap;

  Json values() const;
};

/// Clean and shifted images of the same classes. If they are paired, each is in the same place on both sides.
struct Comparison {
  Side clean;
  Side shifted;
  bool is_paired = false;

  Gap gap() const;
  /// The same images, with only those outputs competing.
  Comparison among(const Judge& judge, const Indices& allowed) const;
};

Comparison compare(const SharedRun& clean, const SharedRun& shifted, const Alignment& alignment, const Judge& judge,
                   const Indices& allowed = {});

}  // namespace unseen::shift
