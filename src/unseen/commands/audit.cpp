#include "unseen/commands/audit/baseline.h"
#include "unseen/commands/audit/budget.h"
#include "unseen/commands/audit/report.h"
#include "unseen/commands/command.h"
#include "unseen/core/format.h"

namespace unseen::audit {
namespace {

class AuditCommand final : public Command {
 public:
  void describe(Fields& fields) override { options_.describe(fields); }

  Result run(Context& given) const override {
    const double asked = options_.seconds();
    const double seconds = options_.baseline.empty() ? asked : 0;
    Budget budget(seconds, given.runtime.ranks);
    Sizes sizes = Sizes::parse(options_.sizes);
    Context context = given;
    std::optional<Baseline> baseline;
    if (!options_.baseline.empty()) {
      baseline.emplace(options_.baseline, context.out);
      // The same sizes and seed give the same images.
      sizes.fill_from(baseline->sizes());
      if (context.runtime.seed != 0 && context.runtime.seed != baseline->seed())
        throw Error("--seed", "the baseline's images were drawn with another", "leave it out");
      context.runtime.seed = baseline->seed();
    }
    Analyses analyses(options_, context);
    sizes.fill_from(seconds > 0 ? budget.plan(analyses) : Sizes::usual());

    analyses.find_copies(sizes.compared);
    analyses.draw(sizes);
    if (baseline) baseline->require_comparable(analyses);
    for (Dossier& dossier : analyses.dossiers) analyses.examine(dossier);
    if (!analyses.pools.data->catalog().inputs) {
      if (sizes.corrupted == 0) {
        budget.spend_on_corruptions(analyses, sizes);
      } else {
        sizes.fill_from({.severities = 1});
        analyses.corrupt(sizes.corrupted, sizes.severities);
      }
    }

    Result result = start_report(analyses);
    if (baseline) baseline->judge(analyses, sizes, result);
    if (analyses.dossiers.size() > 1) add_side_by_side(analyses, result);
    result.values.update({{"regressed", baseline ? Json(result.fails) : Json()}, {"sizes", sizes.values()}});
    result.run["options"] = {{"budget", ""}, {"sizes", sizes.typed()}, {"seed", context.runtime.seed}};
    if (seconds < asked) result.notes.emplace_back("The sizes are those of the baseline, so --budget had no effect.");
    if (seconds > 0) {
      result.run["budget"] = seconds;
      result.notes.push_back(sformat("To repeat this audit on the same images, give --sizes {} in place of --budget.",
                                     joined(sizes.typed(), ",")));
      if (budget.elapsed() > 1.2 * seconds)
        result.notes.emplace_back(
            "It took longer than the budget, which is too short for this model and these images.");
    }
    finish_report(analyses, result);
    return result;
  }

 private:
  AuditOptions options_;
};

}  // namespace
}  // namespace unseen::audit

namespace unseen {

CommandInfo audit_command() {
  return {.name = "audit",
          .summary = "Check a model from every side, and say what matters in one report",
          .example = "unseen audit facebook/dinov2-small photos/ --budget 3m --out audit/",
          .files = {"findings.csv", "models.csv", "baseline.csv", "skipped.csv", "detector/detector.json",
                    "detector/tensors.safetensors"},
          .make = make_command<audit::AuditCommand>};
}

}  // namespace unseen
