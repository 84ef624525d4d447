#include "unseen/commands/audit/findings.h"
#include "unseen/commands/audit/measures.h"
#include "unseen/commands/audit/report.h"
#include "unseen/core/format.h"

namespace unseen::audit {

void add_side_by_side(const Analyses& analyses, Result& result) {
  const std::vector<Dossier>& dossiers = analyses.dossiers;
  Table table = {
      .id = "models",
      .caption = "Solid marks the best, and pale those that are statistically tied with it on the same images.",
      .reach = Reach::everywhere,
      .columns = {{"model", "model"}, {"head", "classifier"}}};
  std::vector<std::vector<Measure>> measures;
  for (const Dossier& dossier : dossiers) {
    measures.push_back(measures_of(dossier, analyses));
    table.rows.push_back({{dossier.title}, {dossier.why_probe.empty() ? "its own" : "a probe"}});
  }
  Strings verdicts;
  Strings figures;
  for (const Measure& measure : measures.front()) {
    std::vector<const ByImage*> others;
    for (const std::vector<Measure>& own : std::span(measures).subspan(1)) {
      if (const auto same = std::ranges::find(own, measure.name, &Measure::name); same != own.end())
        others.push_back(&same->answers);
    }
    const Paired paired(measure, others, /*are_stored=*/false);
    if (paired.answers.size() < dossiers.size() || paired.labels.size() == 0) continue;
    std::vector<Estimate> estimates(dossiers.size());
    std::ranges::transform(paired.answers, estimates.begin(), mean_of);
    const auto [best, tied] = rank(estimates, paired.labels);
    table.columns.push_back({option_name(measure.name), measure.name, Style::percent});
    Strings leaders;
    Strings values;
    for (int64_t i = 0; i < std::ssize(dossiers); ++i) {
      const Mark mark = i == best ? Mark::best : contains(tied, i) ? Mark::tied : Mark::none;
      const Interval interval = measure.name == corrupted_accuracy
                                    ? confidence_interval(estimates[i], paired.labels)
                                    : accuracy(paired.answers[i], paired.labels).interval;
      table.rows[i].push_back({estimates[i].value, interval, mark});
      if (mark != Mark::none) leaders.push_back(dossiers[i].title);
      values.push_back(percent(estimates[i].value));
    }
    verdicts.push_back(leaders.size() == 1 ? sformat("{} has the best {}.", leaders.front(), measure.name)
                                           : sformat("In {}, {} cannot be told apart.", measure.name,
                                                     leaders.size() == dossiers.size() ? "they" : listed(leaders)));
    figures.push_back(sformat("{} is {}, from {}", measure.name, listed(values, values.size()),
                              counted(paired.labels.size(), "image")));
  }
  table.columns.insert(table.columns.end(), {{"calibration_error", "calibration error", Style::points},
                                             {"best_layer", "best layer"},
                                             {"detector", "detector"},
                                             {"auroc", "its AUROC", Style::real}});
  for (size_t i = 0; const Dossier& dossier : dossiers) {
    const bool has_layer = dossier.has("layers") && dossier["layers"]["beats_chance"];
    const bool detects = dossier.has("detectors");
    table.rows[i].insert(table.rows[i].end(), {{dossier["accuracy"]["calibration"]["error"]},
                                               {has_layer ? dossier["layers"]["best_layer"] : Json()},
                                               {detects ? dossier["detectors"]["chosen"] : Json()},
                                               {detects ? Json(auroc_of(dossier).value) : Json()}});
    ++i;
  }
  for (const std::vector<Cell>& row : table.rows) {
    Strings others;
    for (size_t c = 3; c < row.size(); ++c) {
      if (!row[c].value.is_null())
        others.push_back(sformat("{} {}", table.columns[c].title, show(row[c], table.columns[c].style)));
    }
    result.highlights.push_back({row[0].value, show(row[2], table.columns[2].style) + " right", joined(others, " · ")});
  }
  const bool mixes =
      std::ranges::any_of(table.rows, [&](const auto& row) { return row[1].value != table.rows[0][1].value; });
  result.findings.push_back(
      {.kind = "comparison",
       .text = joined(verdicts, " "),
       .evidence = sformat("In the order given, {}.", joined(figures, "; ")),
       .uncertainty = std::string("Paired tests on the same images, at 5%.") +
                      (mixes ? " A probe has learned from these classes, and a model's own head may know others too; "
                               "--head probe puts all on one footing."
                             : ""),
       .command = Typed(analyses, dossiers.front())("layers", {"--against", dossiers[1].model, "--out", "layers/"})});
  result.sections.push_back({"Side by side", "", {table}});
}

}  // namespace unseen::audit
