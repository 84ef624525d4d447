#include "unseen/commands/ood/report.h"
#include "unseen/core/format.h"

namespace unseen::ood {

void add_training(const Comparison& comparison, Result& result) {
  Table table = {.id = "training"};
  table.caption = "Each loss is the mean over a tenth of the steps, and on a scale of its own.";
  table.columns = {{"detector", "detector"},
                   {"steps", "steps", Style::count},
                   {"batch_size", "batch", Style::count},
                   {"seconds_per_step", "seconds a step", Style::real},
                   {"first_loss", "first loss", Style::real},
                   {"last_loss", "last loss", Style::real}};
  for (size_t i = 0; i < comparison.entrants.size(); ++i) {
    const Outcome& outcome = comparison.outcomes[i];
    const Json& record = outcome.training;
    if (record.is_null()) continue;
    const std::string& name = comparison.entrants[i].detector->name;
    table.rows.push_back({{name_with_variant(name, record)},
                          {record["steps"]},
                          {record["options"]["batch_size"]},
                          {record["seconds_per_step"]},
                          {record["first_loss"]},
                          {record["last_loss"]}});
    const auto share_of = [](const std::vector<double>& right) {
      return std::reduce(right.begin(), right.end()) / static_cast<double>(right.size());
    };
    if (!outcome.right.empty() && share_of(outcome.right) < share_of(comparison.right) - 0.05) {
      result.notes.push_back(
          sformat("Training {} lowered the accuracy from {} to {}; try a lower --lr, or more --steps.", name,
                  percent(share_of(comparison.right)), percent(share_of(outcome.right))));
    }
    if (std::isnan(computed_share(outcome, 0))) continue;
    Strings savings;
    for (size_t set = 0; set < comparison.scored.size(); ++set)
      savings.push_back(sformat("{} on {}", percent(1 - computed_share(outcome, set), 0), comparison.scored[set].name));
    result.notes.push_back(
        sformat("By stopping early, {} saves this much of the network's arithmetic: {}.", name, listed(savings)));
  }
  if (table.rows.empty()) return;
  result.sections.insert(result.sections.end() - 1,
                         {"Training",
                          "Each of these detectors started from the model as it was given, and has a copy of its own.",
                          {table}});
}

}  // namespace unseen::ood
