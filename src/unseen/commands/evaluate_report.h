#pragma once

#include <vector>

#include "unseen/commands/context.h"
#include "unseen/metrics/classification.h"

namespace unseen {

/// A classifier's answers on a data set.
struct Evaluation {
  HeadClasses head;
  std::vector<ClassMatch> matches;  ///< For each class of the data.
  Indices truth;                    ///< For each row, the right output.
  std::vector<Prediction> predictions;

  std::vector<double> right(int64_t top = 1) const { return right_within(predictions, top); }
};

/// Adds the values and sections that break an evaluation down: by class, by confusion, and by image.
void add_breakdown(const Evaluation& evaluation, const Catalog& catalog, const SharedData& data, const Runtime& runtime,
                   Result& result);

/// Adds how well the confidence is calibrated, and the labels that the classifier contradicts.
void add_confidence(const Evaluation& evaluation, const Catalog& catalog, const SharedData& data,
                    const Runtime& runtime, Result& result);

/// Pictures of the first few of those rows, each with its prediction and its label.
Gallery gallery_of(const Evaluation& evaluation, Indices rows, const Catalog& catalog, const Dataset& data,
                   const Runtime& runtime);

}  // namespace unseen
