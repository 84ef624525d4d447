#include "unseen/commands/ood/report.h"
#include "unseen/core/format.h"

namespace unseen::ood {
namespace {

LineChart roc_chart(const Comparison& comparison, const Runtime& runtime) {
  const Scoreboard board(comparison.scored, runtime.seed);
  LineChart chart = {.id = "roc",
                     .title = "Outliers flagged",
                     .caption = "The ROC curve of each set.",
                     .x_title = "in-distribution images flagged",
                     .has_dots = false};
  for (const int64_t set : board.sets_of("")) {
    Series& series = chart.series.emplace_back(Series{comparison.scored[set].name});
    for (const auto& [x, y] : board.roc(comparison.outcomes[comparison.chosen].scored, set).curve(300))
      series.add(x, {y});
  }
  return chart;
}

/// The in-distribution images that look most unusual, or the outliers that look least so, from each set in turn.
std::vector<Block> mistakes(const Sets& sets, const Scores& scores, bool of_outliers, const Runtime& runtime) {
  constexpr int64_t most = 12;
  const Indices chosen =
      indices_where(std::ssize(sets), [&](int64_t i) { return sets[i].is_outlier() == of_outliers; });
  Gallery gallery;
  for (const int64_t set : chosen) {
    std::vector<double> wrongness = scores[set];
    for (double& score : wrongness) score = of_outliers ? -score : score;
    const Indices places = most_unusual(wrongness, std::max<int64_t>(most / std::ssize(chosen), 1));
    const at::Tensor pictures = pictures_of(sets[set].set, places, runtime);
    if (!pictures.defined()) return {};
    for (int64_t i = 0; const int64_t place : places)
      gallery.items.push_back({pictures[i++],
                               sets[set].name,
                               {sformat("score {:.4g}", scores[set][place]), short_path(sets[set].set.name(place))}});
  }
  return {gallery};
}

/// Every image that was not fitted to, with each detector's score.
Table scores_table(const Comparison& comparison) {
  Table table = {.id = "scores", .reach = Reach::nowhere, .columns = {{"part"}, {"set"}, {"path"}}};
  for (const Entrant& entrant : comparison.entrants) table.columns.push_back({entrant.detector->name});
  const auto add = [&](const char* part, const Sets& sets, Scores Outcome::* scores) {
    for (size_t set = 0; set < sets.size(); ++set) {
      for (int64_t i = 0; i < sets[set].set.size(); ++i) {
        table.rows.push_back({{part}, {sets[set].name}, {sets[set].set.name(i)}});
        for (const Outcome& outcome : comparison.outcomes) table.rows.back().push_back({(outcome.*scores)[set][i]});
      }
    }
  };
  add("test", comparison.scored, &Outcome::scored);
  add("validation", comparison.choosing, &Outcome::choosing);
  for (int64_t i = 0; i < comparison.calibration.size(); ++i) {
    table.rows.push_back({{"calibration"}, {"calibration"}, {comparison.calibration.name(i)}});
    table.rows.back().resize(table.columns.size());
    table.rows.back()[3 + comparison.chosen] = {comparison.calibration_scores[i]};
  }
  return table;
}

}  // namespace

void add_chosen(const Comparison& comparison, const std::optional<double>& threshold, const Runtime& runtime,
                Result& result) {
  const std::string& name = comparison.entrants[comparison.chosen].detector->name;
  const Scores& scores = comparison.outcomes[comparison.chosen].scored;
  Table table = {.id = "flagged", .reach = Reach::everywhere};
  table.columns = {{"set", "set"},
                   {"kind", "kind"},
                   {"images", "images", Style::count},
                   {"flagged", "flagged by " + name, Style::percent}};
  std::vector<std::pair<std::string, std::vector<double>>> named;
  for (size_t set = 0; set < scores.size(); ++set) {
    const Kind<Examples>& part = comparison.scored[set];
    const Cell flagged = flagged_share(scores[set], threshold);
    table.rows.push_back({{part.name}, {part.kind}, {part.set.size()}, flagged});
    result.values["sets"].push_back(
        {{"name", part.name}, {"kind", part.kind}, {"images", part.set.size()}, {"flagged", flagged.value}});
    named.emplace_back(part.name, scores[set]);
  }
  const std::string promise = !threshold ? ""
                                         : sformat(
                                               "Scores above {:.5g} are flagged. Of further images like the clean "
                                               "ones, {} or fewer are expected to be.",
                                               *threshold, percent(result.values.at("false_alarm_rate")));
  // Outliers first, so that each has one colour in both charts.
  std::ranges::rotate(named, named.begin() + std::ranges::count(comparison.scored, false, &Kind<Examples>::is_outlier));
  std::vector<Section> sections(3);
  sections[0] = {"Curves", "", {roc_chart(comparison, runtime), histogram_chart(named, scores.front(), threshold)}};
  sections[1] = {"In-distribution images that look most unusual",
                 "The worst false alarms, or images that do not belong."};
  sections[2] = {"Outliers that look most familiar", "The worst misses."};
  for (const bool of_outliers : {false, true})
    sections[of_outliers ? 2 : 1].later = [sets = comparison.scored, scores, of_outliers, runtime] {
      return mistakes(sets, scores, of_outliers, runtime);
    };

  Comparison light = comparison;
  for (Entrant& entrant : light.entrants) entrant = {entrant.detector};
  sections.emplace_back().later = [light] { return std::vector<Block>{scores_table(light)}; };
  sections.insert(sections.begin(), {"What " + name + " flags", promise, {table}});
  result.sections.insert(result.sections.end() - 1, sections.begin(), sections.end());
}

}  // namespace unseen::ood
