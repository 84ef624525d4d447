#include "unseen/commands/ood/report.h"
#include "unseen/core/format.h"
#include "unseen/metrics/classification.h"

namespace unseen::ood {
namespace {

constexpr std::array rate_titles = {"AUROC", "FPR@95, OOD positive", "FPR@95, ID positive", "AUPR-in", "AUPR-out",
                                    "OSCR"};

Cell cell_of(const Figure& figure) { return std::isnan(figure.value) ? Cell() : Cell{figure.value, figure.interval}; }

Json json_of(const Figures& figures) {
  Json json;
  for (size_t rate = 0; rate < figures.size(); ++rate) {
    json[detection_rate_names[rate]] = or_null(figures[rate].value);
    json[sformat("{}_interval", detection_rate_names[rate])] = or_null(cell_of(figures[rate]).interval);
  }
  return json;
}

struct Standing {
  Estimate overall;
  Interval interval;
  std::map<int64_t, Figures> by_set;
  std::map<std::string, Figures> by_kind;
  std::map<std::string, Figures> when_clean;  ///< Empty unless there are covariate sets.
  std::optional<Rate> accuracy;
  Mark mark = Mark::none;
};

std::vector<Standing> standings_of(const Comparison& comparison, const Scoreboard& board, const Runtime& runtime) {
  const Scoreboard clean(comparison.scored, runtime.seed, /*full_spectrum=*/false);
  std::vector<Standing> standings(comparison.entrants.size());
  runtime.for_each(std::ssize(standings), [&](int64_t i) {
    const Scores& scores = comparison.outcomes[i].scored;
    const MeanAuroc overall = board.auroc(scores, board.sets_of(""));
    standings[i] = {overall.estimate(), overall.interval(board.labels())};
    const std::vector<double>& right = comparison.right_of(i);
    if (!right.empty())
      standings[i].accuracy = accuracy(right, board.labels().subset(first_indices(std::ssize(right))));
    std::tie(standings[i].by_set, standings[i].by_kind) = board.figures(scores, right);
    if (!board.sets_of("covariate").empty()) standings[i].when_clean = clean.figures(scores, right).second;
  });
  std::vector<Estimate> estimates(standings.size());
  std::ranges::transform(standings, estimates.begin(), &Standing::overall);
  const Ranking ranking = rank(estimates, board.labels());
  for (const int64_t i : ranking.tied) standings[i].mark = i == ranking.best ? Mark::best : Mark::tied;
  return standings;
}

Json json_of(const Comparison& comparison, int64_t i, const Standing& standing) {
  const Entrant& entrant = comparison.entrants[i];
  Json json = {{"name", entrant.detector->name},
               {"layer", entrant.layer},
               {"setting", entrant.settings.front()},
               {"at_edge", comparison.outcomes[i].at_edge},
               {"validation_auroc", comparison.outcomes[i].validation_auroc},
               {"auroc", standing.overall.value},
               {"auroc_interval", standing.interval},
               {"tied", standing.mark != Mark::none},
               {"accuracy", standing.accuracy ? Json(standing.accuracy->value) : Json()},
               {"accuracy_interval", standing.accuracy ? Json(standing.accuracy->interval) : Json()},
               {"training", comparison.outcomes[i].training}};
  for (const auto& [kind, figures] : standing.by_kind) json[kind] = json_of(figures);
  for (const auto& [kind, figures] : standing.when_clean) json["without_covariate"][kind] = json_of(figures);
  for (const auto& [set, figures] : standing.by_set) {
    Json& own =
        json["sets"].emplace_back(Json{{"name", comparison.scored[set].name}, {"kind", comparison.scored[set].kind}});
    own.update(json_of(figures));
  }
  json["computed"] = or_null(computed_share(comparison.outcomes[i], 0));
  return json;
}

Table ranking_table(const Comparison& comparison, const std::vector<Standing>& standings, const Indices& order) {
  const Standing& first = standings.front();
  Table table = {.id = "ranking", .reach = Reach::everywhere};
  table.caption =
      "AUROC is the mean of near and far. The validation images choose each setting and the detector to save, and are "
      "in no other figure. A setting at the edge of its grid might do better beyond it.";
  table.columns = {{"detector", "detector"}, {"auroc", "AUROC", Style::score}};
  const Strings kinds =
      first.by_kind.contains("near") && first.by_kind.contains("far") ? Strings{"near", "far"} : Strings();
  for (const std::string& kind : kinds) table.columns.push_back({kind + "_auroc", kind, Style::real});
  if (!first.when_clean.empty()) table.columns.push_back({"clean_auroc", "without shift", Style::real});
  const bool any_trains = !comparison.outcomes.back().training.is_null();
  if (any_trains) {
    table.columns.insert(table.columns.end(),
                         {{"accuracy", "accuracy", Style::percent}, {"training_seconds", "training, s", Style::count}});
  }
  table.columns.insert(table.columns.end(), {{"validation_auroc", "validation", Style::real}, {"setting", "setting"}});
  for (const int64_t i : order) {
    const Standing& standing = standings[i];
    const Outcome& outcome = comparison.outcomes[i];
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {{name_with_variant(comparison.entrants[i].detector->name, outcome.training)},
           {standing.overall.value, standing.interval, standing.mark}};
    for (const std::string& kind : kinds) row.push_back({standing.by_kind.at(kind).front().value});
    double clean = 0;
    for (const auto& [kind, figures] : standing.when_clean)
      clean += figures.front().value / std::ssize(standing.when_clean);
    if (!first.when_clean.empty()) row.push_back({clean});
    if (any_trains) {
      row.push_back({standing.accuracy ? Json(standing.accuracy->value) : Json()});
      row.push_back(
          {outcome.training.is_null() ? Json() : Json(std::llround(outcome.training.at("seconds").get<double>()))});
    }
    row.push_back({outcome.validation_auroc});
    row.push_back({show(comparison.entrants[i].settings.front()) + (outcome.at_edge.empty() ? "" : " (edge)")});
  }
  return table;
}

/// A row for each detector and set; or, given a kind, for each detector.
Table figures_table(const Comparison& comparison, const std::vector<Standing>& standings, const Indices& order,
                    const std::string& kind) {
  Table table = {.id = kind.empty() ? "sets" : kind,
                 .title = kind + " outliers",
                 .reach = kind.empty() ? Reach::nowhere : Reach::report};
  table.columns = {{"detector", "detector"}};
  if (kind.empty()) table.columns.push_back({"set", "set"});
  for (size_t rate = 0; rate < rate_titles.size(); ++rate)
    table.columns.push_back({detection_rate_names[rate], rate_titles[rate], Style::score});
  for (const int64_t i : order) {
    const auto add = [&](std::vector<Cell> row, const Figures& figures) {
      std::ranges::transform(figures, std::back_inserter(row), cell_of);
      table.rows.push_back(row);
    };
    const Cell name = {comparison.entrants[i].detector->name};
    if (!kind.empty()) add({name}, standings[i].by_kind.at(kind));
    for (const auto& [set, figures] : standings[i].by_set) {
      if (kind.empty()) add({name, {comparison.scored[set].name}}, figures);
    }
  }
  return table;
}

std::string verdict_of(const Comparison& comparison, const std::vector<Standing>& standings, int64_t best) {
  const Standing& chosen = standings[comparison.chosen];
  const std::string& name = comparison.entrants[comparison.chosen].detector->name;
  const std::string figure =
      sformat("an AUROC of {:.3f} ({:.3f} to {:.3f})", chosen.overall.value, chosen.interval.low, chosen.interval.high);
  const std::string doubt = chosen.interval.low <= 0.5 ? " That may be no better than chance." : "";
  if (standings.size() == 1) return sformat("{} has {}.{}", name, figure, doubt);
  const int64_t tied = std::ranges::count(standings, Mark::tied, &Standing::mark);
  const std::string& leader = comparison.entrants[best].detector->name;
  const std::string place = chosen.mark == Mark::tied ? sformat("statistically tied with the best, {}", leader)
                            : chosen.mark == Mark::none
                                ? sformat("behind {} at {:.3f}", leader, standings[best].overall.value)
                            : tied > 0 ? sformat("the best, statistically tied with {}", counted(tied, "other"))
                                       : "clearly the best";
  return sformat("Validation chose {}. On the test images it has {}: {}.{}", name, figure, place, doubt);
}

}  // namespace

void add_ranking(const Comparison& comparison, const Runtime& runtime, Result& result) {
  const Scoreboard board(comparison.scored, runtime.seed);
  const std::vector<Standing> standings = standings_of(comparison, board, runtime);
  std::vector<double> aurocs(standings.size());
  std::ranges::transform(standings, aurocs.begin(), [](const Standing& standing) { return standing.overall.value; });
  const Indices order = most_unusual(aurocs, std::ssize(aurocs));
  const Detector& chosen = *comparison.entrants[comparison.chosen].detector;
  result.verdict = verdict_of(comparison, standings, order.front());
  int64_t advisers = 0;
  for (const Kind<Examples>& part : comparison.choosing) advisers += part.is_outlier() ? part.set.size() : 0;
  if (advisers < 20 && standings.size() > 1)
    result.notes.push_back(
        sformat("The choice of detector rests on only {}; --validation gives it more.", counted(advisers, "outlier")));
  result.values["chosen"] = chosen.name;
  result.values["accuracy"] = nullptr;
  result.highlights = {{"Chosen detector", chosen.name, chosen.summary}};
  Section details = {
      "Every figure",
      "Each is the mean over the sets of its kind. With outliers as the positive class, FPR@95 is the share of "
      "in-distribution images that are flagged when 95% of the outliers are; with in-distribution images as the "
      "positive class, it is the share of outliers that pass when 95% of those do."};
  for (const char* kind : {"near", "far"}) {
    if (board.sets_of(kind).empty()) continue;
    const Figure& auroc = standings[comparison.chosen].by_kind.at(kind).front();
    result.highlights.push_back({sformat("AUROC, {}", kind), sformat("{:.3f}", auroc.value),
                                 sformat("{:.3f} to {:.3f}", auroc.interval.low, auroc.interval.high)});
    details.blocks.emplace_back(figures_table(comparison, standings, order, kind));
  }
  details.blocks.emplace_back(figures_table(comparison, standings, order, ""));
  if (const std::optional<Rate>& found = standings[comparison.chosen].accuracy) {
    const Rate& rate = *found;
    result.values.update({{"accuracy", rate.value}, {"accuracy_interval", rate.interval}});
    result.highlights.push_back({"Accuracy, in-distribution", percent(rate.value), rate.range()});
  }
  for (const int64_t i : order) {
    result.values["detectors"].push_back(json_of(comparison, i, standings[i]));
    if (comparison.entrants[i].detector->name == "sem-style" && standings[i].interval.low > 0.85) {
      result.notes.push_back(
          sformat("Colour and texture alone give these outliers away (sem-style, {:.3f}), so they say little about new "
                  "classes.",
                  aurocs[i]));
    }
  }
  result.sections.push_back({"Ranking", "", {ranking_table(comparison, standings, order)}});
  result.sections.push_back(details);
}

void add_depth(const Comparison& comparison, Result& result) {
  Table table = {
      .id = "layers", .reach = Reach::nowhere, .columns = {{"layer"}, {"detector"}, {"setting"}, {"validation_auroc"}}};
  std::map<std::string, LineChart> charts;
  result.values["layers"] = Json::array();
  for (const DepthPoint& point : comparison.depth) {
    Json& json = result.values["layers"].emplace_back(Json{{"layer", point.layer},
                                                           {"detector", point.detector},
                                                           {"setting", point.setting},
                                                           {"validation_auroc", point.validation_auroc}});
    table.rows.push_back({{point.layer}, {point.detector}, {show(point.setting)}, {point.validation_auroc}});
    for (const auto& [kind, auroc] : point.aurocs) {
      json[kind] = {{"auroc", auroc.value}, {"auroc_interval", auroc.interval}};
      table.rows.back().push_back(cell_of(auroc));
      if (!charts.contains(kind)) table.columns.push_back({kind + "_auroc"});
      LineChart& chart =
          charts.try_emplace(kind, LineChart{"depth-" + kind, sformat("AUROC, {} outliers", kind), "", "layer"})
              .first->second;
      const std::string tick =
          point.layer == embedding_name ? "emb." : replaced(replaced(point.layer, "layer.", ""), "block.", "");
      if (!contains(chart.ticks, tick)) chart.ticks.push_back(tick);
      auto series = std::ranges::find(chart.series, point.detector, &Series::name);
      (series != chart.series.end() ? *series : chart.series.emplace_back(Series{point.detector}))
          .points.push_back({auroc.value});
    }
  }
  if (comparison.depth.empty()) return;
  Section section = {"Over depth",
                     "The detectors that need no head, fitted and tuned at each layer. --layer saves one of them."};
  for (const auto& [kind, chart] : std::views::reverse(charts)) section.blocks.emplace_back(chart);
  section.blocks.emplace_back(table);
  result.sections.insert(result.sections.end() - 1, section);
  const DepthPoint& best = *std::ranges::max_element(comparison.depth, {}, &DepthPoint::validation_auroc);
  const double chosen = comparison.outcomes[comparison.chosen].validation_auroc;
  if (best.validation_auroc > chosen + 0.01) {
    result.notes.push_back(
        sformat("{} does better on the validation images at {}, with {:.3f} against {:.3f}; --layer {} would use it.",
                best.detector, best.layer, best.validation_auroc, chosen, best.layer));
  }
}

void add_left_out(const Lineup& lineup, Result& result) {
  std::map<std::string, Strings> by_reason;
  result.values["left_out"] = Json::array();
  for (const auto& [name, reason] : lineup.left_out) {
    by_reason[reason].push_back(name);
    result.values["left_out"].push_back({{"name", name}, {"reason", reason}});
  }
  Table table = {.reach = Reach::everywhere, .columns = {{"", "left out"}, {"", "why"}}};
  for (const auto& [reason, names] : by_reason) table.rows.push_back({{joined(names, ", ")}, {reason}});
  if (!table.rows.empty()) result.sections.push_back({"Detectors that were left out", "", {table}});
}

}  // namespace unseen::ood
