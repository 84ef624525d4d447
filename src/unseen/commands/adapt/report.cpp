#include "unseen/commands/adapt/report.h"

#include "unseen/commands/run_scores.h"
#include "unseen/core/format.h"

namespace unseen::adapt {
namespace {

/// One method on one pair, or its mean over the pairs.
struct Line {
  std::string method;
  std::optional<Score> score;  ///< None without labels.
  double changed = 0;          ///< The share of predictions that are not source-only's.
  double largest = 0;          ///< The share that goes to the commonest class.

  bool did_harm() const { return score && score->gain.value < 0; }

  std::string effect() const {
    if (!score || method == source_only) return "";
    if (score->gain.value == 0) return "no change";
    return sformat("{}{}", did_harm() ? "harm" : "gain", score->is_clear() ? "" : ", within noise");
  }

  const char* outcome() const {
    if (!score || !score->is_clear()) return did_harm() ? "may have done harm" : "made no clear difference";
    return did_harm() ? "did harm" : "helped";
  }

  Json values() const {
    Json json = {{"method", method}};
    json.update(score ? score->values() : Json{{"accuracy", nullptr}});
    json.update({{"did_harm", score ? Json(did_harm()) : Json()}, {"changed", changed}, {"largest_class", largest}});
    return json;
  }
};
using Lines = std::vector<Line>;

Runs runs_of(const Pair& pair, const Outcome& outcome) {
  Runs runs;
  for (const Indices& predictions : outcome.predictions) {
    std::ranges::transform(gathered(predictions, pair.scored), pair.truth,
                           std::back_inserter(runs.right.emplace_back()), std::equal_to());
  }
  return runs;
}

Line line_of(const Pair& pair, const Outcome& outcome, const Outcome& baseline) {
  Line line = {outcome.method};
  const Catalog& test = pair.test.data->catalog();
  const double unit = 1.0 / static_cast<double>(test.size() * outcome.predictions.size());
  for (size_t seed = 0; const Indices& predictions : outcome.predictions) {
    const Indices& before = baseline.predictions[seed++];
    line.changed +=
        unit * std::ssize(indices_where(test.size(), [&](int64_t row) { return predictions[row] != before[row]; }));
    line.largest += unit * std::ranges::max(histogram(predictions, std::ranges::max(predictions) + 1));
  }
  if (!pair.scored.empty())
    line.score.emplace(runs_of(pair, outcome), runs_of(pair, baseline), labels_of(test.subset(pair.scored)));
  return line;
}

Lines mean_over(const std::vector<Lines>& pairs) {
  Lines means;
  for (size_t i = 0; i < pairs.front().size(); ++i) {
    Line& mean = means.emplace_back(Line{pairs.front()[i].method});
    std::vector<Score> scores;
    for (const Lines& lines : pairs) {
      if (const std::optional<Score>& score = lines[i].score) scores.push_back(*score);
      mean.changed += lines[i].changed / std::ssize(pairs);
      mean.largest += lines[i].largest / std::ssize(pairs);
    }
    if (!scores.empty()) mean.score.emplace(scores);
  }
  return means;
}

Json values_of(const Lines& lines, const std::vector<Outcome>& outcomes) {
  Json methods = Json::array();
  for (size_t i = 0; i < lines.size(); ++i) {
    Json& method = methods.emplace_back(lines[i].values());
    if (outcomes.empty()) continue;
    method["checkpoint"] = outcomes[i].checkpoint.empty() ? Json() : Json(outcomes[i].checkpoint);
    method["seconds_per_step"] = outcomes[i].seconds_per_step;
  }
  return {{"source_only", methods[0]}, {"adapted", methods[1]}, {"methods", Json(methods.begin() + 1, methods.end())}};
}

Table method_table(const Lines& lines) {
  const bool is_scored = lines.front().score.has_value();
  Table table = {.id = "methods", .reach = Reach::everywhere, .columns = {{"method", "method"}}};
  if (is_scored) {
    table.caption =
        "Mean and deviation over seeds. The gain's 95% interval allows for the choice of images and of seeds.";
    table.columns.insert(
        table.columns.end(),
        {{"accuracy", "accuracy", Style::percent}, {"gain", "gain in points", Style::points}, {"effect", "effect"}});
  }
  table.columns.insert(table.columns.end(), {{"changed", "predictions changed", Style::percent},
                                             {"largest_class", "in the commonest class", Style::percent}});
  for (const Line& line : lines) {
    const bool adapts = line.method != source_only;
    std::vector<Cell>& row = table.rows.emplace_back(1, Cell{line.method});
    if (const std::optional<Score>& score = line.score)
      row.insert(row.end(),
                 {score->cell(), adapts ? Cell{score->gain.value, score->gain.interval} : Cell(), {line.effect()}});
    row.insert(row.end(), {adapts ? Cell{line.changed} : Cell(), {line.largest}});
  }
  return table;
}

Table pair_table(const std::vector<Pair>& pairs, const std::vector<Lines>& lines) {
  Table table = {.id = "pairs", .reach = Reach::everywhere, .columns = {{"source", "source"}, {"target", "target"}}};
  for (const Line& line : lines.front()) table.columns.push_back({line.method, line.method, Style::percent});
  for (size_t i = 0; i < pairs.size(); ++i) {
    std::vector<Cell>& row = table.rows.emplace_back(std::vector<Cell>{{pairs[i].source_name}, {pairs[i].target_name}});
    for (const Line& line : lines[i]) row.push_back(line.score ? line.score->cell() : Cell());
  }
  return table;
}

Table run_table(const std::vector<Pair>& pairs, const std::vector<Lines>& lines, uint64_t first_seed) {
  Table table = {.id = "runs",
                 .columns = {{"pair", "pair"},
                             {"method", "method"},
                             {"seed", "seed", Style::count},
                             {"accuracy", "accuracy", Style::percent}}};
  for (size_t i = 0; i < pairs.size(); ++i) {
    for (const Line& line : lines[i]) {
      for (uint64_t seed = first_seed; const double accuracy : line.score ? line.score->by_seed : std::vector<double>())
        table.rows.push_back({{pairs[i].name()}, {line.method}, {seed++}, {accuracy}});
    }
  }
  return table;
}

Table prediction_table(const std::vector<Pair>& pairs, const std::vector<std::vector<Outcome>>& outcomes) {
  Table table = {
      .id = "predictions", .reach = Reach::nowhere, .columns = {{"source"}, {"target"}, {"path"}, {"label"}}};
  for (const Outcome& outcome : outcomes.front()) table.columns.push_back({outcome.method});
  for (size_t i = 0; const Pair& pair : pairs) {
    const Catalog& test = pair.test.data->catalog();
    for (int64_t row = 0; row < test.size(); ++row) {
      std::vector<Cell>& cells =
          table.rows.emplace_back(std::vector<Cell>{{pair.source_name},
                                                    {pair.target_name},
                                                    {test.names[row]},
                                                    {test.classes.empty() ? "" : test.classes[test.labels[row]]}});
      for (const Outcome& outcome : outcomes[i])
        cells.push_back({pair.source.data->catalog().classes[outcome.predictions.front()[row]]});
    }
    ++i;
  }
  return table;
}

/// Harm on any pair is said, even where the mean hides it.
void warn(const Pair& pair, const Lines& lines, bool names_harm, Strings& notes) {
  for (const Line& line : std::span(lines).subspan(1)) {
    if (const std::optional<Score>& score = line.score; names_harm && score && line.did_harm())
      notes.push_back(
          sformat("{} {} from {}: {}.", line.method, line.outcome(), pair.name(), score->against(source_only)));
    if (line.largest > std::clamp(1.5 * lines.front().largest, 0.5, 0.95)) {
      notes.push_back(
          sformat("{} may have collapsed from {}: it puts {} of the images in one class, against {} for {}. Lower "
                  "--strength or --lr.",
                  line.method, pair.name(), percent(line.largest, 0), percent(lines.front().largest, 0), source_only));
    }
  }
}

void conclude(const Lines& means, Result& result) {
  Strings sentences;
  for (const Line& line : means) {
    const bool adapts = line.method != source_only;
    const std::optional<Score>& score = line.score;
    if (!score) {
      sentences.push_back(adapts ? sformat("{} changed {} of the predictions.", line.method, percent(line.changed))
                                 : "The target has no labels, so whether adaptation helped or did harm is not known.");
      continue;
    }
    const std::string accuracy = percent(score->accuracy.value);
    result.highlights.push_back({line.method, accuracy,
                                 adapts ? sformat("{:+.1f} points: {}", 100 * score->gain.value, line.effect())
                                        : "95% interval " + score->accuracy.range()});
    sentences.push_back(
        !adapts ? sformat("Trained on the source alone, the model is {} accurate on the target.", accuracy)
                : sformat("{} {}: {}, {}.", line.method, line.outcome(), accuracy, score->against(source_only)));
  }
  result.verdict = joined(sentences, " ");
}

}  // namespace

void report(const std::vector<Pair>& pairs, const std::vector<std::vector<Outcome>>& outcomes, uint64_t first_seed,
            Result& result) {
  const bool is_one = pairs.size() == 1;
  std::vector<Lines> lines(pairs.size());
  Json by_pair = Json::array();
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Pair& pair = pairs[i];
    for (const Outcome& outcome : outcomes[i]) lines[i].push_back(line_of(pair, outcome, outcomes[i].front()));
    warn(pair, lines[i], /*names_harm=*/!is_one, result.notes);
    by_pair.push_back({{"source", pair.source_name},
                       {"target", pair.target_name},
                       {"classes", pair.source.data->catalog().classes},
                       {"source_samples", pair.source.data->catalog().size()},
                       {"target_samples", pair.unlabelled.data->catalog().size()},
                       {"scored", pair.scored.size()}});
    by_pair.back().update(values_of(lines[i], outcomes[i]));
  }
  const Lines means = mean_over(lines);
  result.values.update(values_of(means, is_one ? outcomes.front() : std::vector<Outcome>()));
  result.values["pairs"] = by_pair;
  conclude(means, result);
  if (const std::string& saved = outcomes.front()[1].checkpoint; !saved.empty()) {
    result.verdict +=
        sformat(" The model of {}{} is in {}.", means[1].method, is_one ? "" : " from " + pairs.front().name(), saved);
  }

  LineChart losses = {"loss", "Training loss",
                      sformat("Of the first seed, from {}. Each method adds terms of its own.", pairs.front().name()),
                      "step"};
  for (const Outcome& outcome : outcomes.front()) losses.series.push_back(loss_series(outcome.method, outcome.losses));
  std::vector<Section> sections = {{is_one ? "On the target" : "The mean over pairs", "", {method_table(means)}}};
  if (!is_one) sections.push_back({"From each source to each target", "", {pair_table(pairs, lines)}});
  sections.push_back({"Every run", "", {losses, prediction_table(pairs, outcomes)}});
  if (means.front().score) sections.back().blocks.emplace_back(run_table(pairs, lines, first_seed));
  result.sections.insert(result.sections.begin(), sections.begin(), sections.end());
}

}  // namespace unseen::adapt
