#pragma once

#include "unseen/commands/layers_report.h"

namespace unseen {

/// The names that `--measures` takes.
Strings measure_names();

/// Adds the chosen measures of the part's rows to the `layers` of a Result, with their charts. If the part has no
/// labels and none are chosen, all that need none are.
void add_measures(const Features& features, const ScoredClasses& part, const Strings& chosen, const Runtime& runtime,
                  Result& result);

/// Adds the CKA of each layer with each of another model's, on the part's images that both have.
void add_comparison(const Features& features, const ScoredClasses& part, const Features& other, const Runtime& runtime,
                    Result& result);

/// The Result of `unseen layers` on images without labels.
Result report_unlabelled(const Features& features, const ScoredClasses& part, const Strings& chosen,
                         const Runtime& runtime);

}  // namespace unseen
