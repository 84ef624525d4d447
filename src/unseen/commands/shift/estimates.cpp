#include "unseen/commands/shift/estimates.h"

#include "unseen/commands/shift/report.h"
#include "unseen/core/format.h"
#include "unseen/metrics/confidence.h"

namespace unseen::shift {

void add_estimate(const std::string& name, const Side& clean, const Features& features, const Judge& judge,
                  uint64_t seed, Result& result) {
  const Catalog& catalog = features.catalog;
  const Rate rate = thresholded_confidence(
      clean.predictions, clean.right,
      predict(judge.scores(features), Indices(catalog.size()), first_indices(judge.outputs())), seed);
  result.values["estimates"].push_back({{"name", name},
                                        {"estimated_accuracy", rate.value},
                                        {"interval", rate.interval},
                                        {"samples", catalog.size()},
                                        {"skipped", catalog.skipped}});
  if (!catalog.skipped.empty()) result.notes.push_back(sformat("{}: {}", name, skipped_note(catalog)));
  result.highlights.push_back({name + ", estimated", percent(rate.value), "it has no labels; " + rate.range()});
  say(result, sformat("{} has no labels; from the model's confidence, its accuracy is estimated at {} ({}).", name,
                      percent(rate.value), rate.range()));
}

void add_estimator_error(const Outcomes& outcomes, Result& result) {
  std::vector<double> errors;
  std::vector<double> sizes;
  for (const Outcome& outcome : outcomes) {
    if (outcome.condition.corruption == nullptr) continue;
    errors.push_back(outcome.values["estimated_accuracy"].get<double>() - outcome.gap.shifted.value);
    sizes.push_back(std::abs(errors.back()));
  }
  const bool is_used = result.values.contains("estimates");
  if (errors.empty()) {
    if (is_used) say(result, "Such an estimate can be far off; --corruptions all measures how far.");
    return;
  }
  result.values["estimator"] = {{"mean_error", mean_of(sizes).value},
                                {"largest_error", std::ranges::max(sizes)},
                                {"bias", mean_of(errors).value},
                                {"sets", errors.size()}};
  if (is_used) {
    say(result,
        sformat("On the corrupted images, that estimator is off by {:.1f} points on average and {:.1f} at most.",
                100 * mean_of(sizes).value, 100 * std::ranges::max(sizes)));
  }
}

}  // namespace unseen::shift
