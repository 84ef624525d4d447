#include <cmath>

#include "unseen/commands/replicate/analysis.h"
#include "unseen/core/format.h"

namespace unseen::replicate {
namespace {

Cell cell_of(const Score& score) { return {score.accuracy, score.interval}; }

Cell gap_between(const Cell& a, const Cell& b) {
  const double gap = a.value.get<double>() - b.value.get<double>();
  if (!a.interval || !b.interval) return {gap};
  return {gap, difference({a.value, *a.interval}, {b.value, *b.interval}).interval};
}

/// The models share their test images, so their mean is taken to be no surer than one model's accuracy.
Cell mean_cell(const std::vector<Score>& scores) {
  Score mean;
  for (const Score& score : scores) mean.accuracy += score.accuracy / static_cast<double>(scores.size());
  mean.set_images(std::ranges::min(scores, {}, &Score::images).images);
  return cell_of(mean);
}

std::string equation(const ScaledFit& scaled, const Line& line) {
  const bool in_points = scaled.scale->name == "linear";
  return sformat("{:.3f} x {} {:.{}f}{}", line.slope, line.intercept < 0 ? "-" : "+",
                 std::abs(line.intercept) * (in_points ? 100 : 1), in_points ? 2 : 3, in_points ? " points" : "");
}

PointChart chart_of(const Analysis& analysis, const ScaledFit& scaled, const std::array<Scores, 2>& sets) {
  const Scale& scale = *scaled.scale;
  PointChart chart = {
      .id = scale.name,
      .title = sformat("On {} axes", scale.name),
      .caption = "The dashed line is no drop. Bars and the band are 95% intervals. Point at a model for its name.",
      .x_title = "original: " + fs::path(sets[0].source).filename().string(),
      .y_title = "new: " + fs::path(sets[1].source).filename().string(),
      .kinds = {"models"}};
  const double edge = scale.name == "linear" ? 0 : 5e-4;
  chart.warp = [warp = scale.warp, edge](double rate) { return warp(std::clamp(rate, edge, 1 - edge)); };
  for (const Entry& entry : analysis.entries) {
    chart.points.push_back(
        {entry.before.name, cell_of(entry.before), cell_of(entry.after), entry.is_standard ? 0U : 1U});
    if (!entry.is_standard) chart.kinds = {"standard models", "others"};
  }
  if (!scaled.fit) return chart;
  const LineFit& fit = *scaled.fit;
  chart.line.name = equation(scaled, fit.line);
  for (size_t i = 0; i < fit.grid.size(); ++i)
    chart.line.add(scale.unwarp(fit.grid[i]),
                   {scale.unwarp(fit.line.at(fit.grid[i])),
                    Interval{scale.unwarp(fit.band[i].low), scale.unwarp(fit.band[i].high)}});
  return chart;
}

Section fit_section(const Analysis& analysis, const std::array<Scores, 2>& sets, Result& result) {
  Table table = {.id = "fits",
                 .caption =
                     "The intervals come from resampling the models. They leave out the noise of the test images, and "
                     "take related models to be independent.",
                 .reach = Reach::everywhere,
                 .columns = {{"scale", "scale"},
                             {"models", "models", Style::count},
                             {"slope", "slope", Style::real},
                             {"intercept", "intercept, on fractions", Style::real},
                             {"r_squared", "R²", Style::real}}};
  Table bands = {.id = "bands", .reach = Reach::nowhere, .columns = {{"scale"}, {"old"}, {"new"}}};
  Section section = {"The line that the models follow", "A slope means something only with its scale."};
  for (const ScaledFit& scaled : analysis.fits) {
    const std::string& name = scaled.scale->name;
    const PointChart chart = chart_of(analysis, scaled, sets);
    if (name == "linear" || scaled.fit) section.blocks.emplace_back(chart);
    Json& values = result.values["fits"][name];
    if (!scaled.fit) continue;
    const LineFit& fit = *scaled.fit;
    values = {{"slope", fit.line.slope},
              {"intercept", fit.line.intercept},
              {"slope_interval", fit.slope_interval},
              {"intercept_interval", fit.intercept_interval},
              {"r_squared", or_null(fit.r_squared)},
              {"models", scaled.models}};
    table.rows.push_back({{name},
                          {scaled.models},
                          {fit.line.slope, fit.slope_interval},
                          {fit.line.intercept, fit.intercept_interval},
                          {or_null(fit.r_squared)}});
    for (size_t i = 0; i < chart.line.x.size(); ++i)
      bands.rows.push_back({{name}, {chart.line.x[i]}, chart.line.points[i]});
    if (name != "linear") continue;
    result.highlights.push_back(
        {"linear slope", sformat("{:.2f}", fit.line.slope),
         sformat("95% interval {:.2f} to {:.2f}", fit.slope_interval.low, fit.slope_interval.high)});
    result.verdict += sformat(" On linear axes, new accuracy is {}.", equation(scaled, fit.line));
  }
  if (!table.rows.empty()) section.blocks.insert(section.blocks.end(), {table, bands});
  return section;
}

Section gap_section(const Analysis& analysis, const std::optional<Scores>& third, Result& result) {
  std::array<std::vector<Score>, 3> scores;
  for (const Entry& entry : analysis.entries) {
    scores[0].push_back(entry.before);
    scores[1].push_back(entry.after);
    if (!third) continue;
    const auto found = std::ranges::find(third->models, entry.before.key, &Score::key);
    if (found == third->models.end())
      throw Error(third->source, sformat("it lacks the model '{}'", entry.before.name),
                  "give it every model of the other two");
    scores[2].push_back(*found);
  }
  const Cell before = mean_cell(scores[0]);
  const Cell after = mean_cell(scores[1]);
  Table table = {.id = "gaps",
                 .reach = Reach::everywhere,
                 .columns = {{"gap", "gap"}, {"value", "mean, in points", Style::points}, {"meaning", "what it is"}}};
  Json& values = result.values["gaps"] = {
      {"total", nullptr}, {"adaptivity", nullptr}, {"distribution", nullptr}, {"generalization", nullptr}};
  const auto add = [&](const std::string& key, const Cell& cell, const std::string& meaning) {
    table.rows.push_back({{replaced(key, "_", " ")}, cell, {meaning}});
    values[key] = {{"value", cell.value}, {"interval", or_null(cell.interval)}};
  };
  const Cell total = gap_between(before, after);
  add("total", total, "adaptivity + distribution + generalization");
  if (third) {
    const Cell untouched = mean_cell(scores[2]);
    add("adaptivity", gap_between(before, untouched), "original minus third: from tuning on the original set");
    add("distribution", gap_between(untouched, after), "third minus new: from how the new set differs");
    result.notes.insert(result.notes.end(), third->notes.begin(), third->notes.end());
    Strings extra;
    for (const Score& score : third->models) {
      if (std::ranges::count(scores[2], score.key, &Score::key) == 0) extra.push_back(score.name);
    }
    if (!extra.empty())
      result.notes.push_back(sformat("In the third table, but not in both others: {}.", listed(extra, 20)));
  }
  if (after.interval) {
    const double mean = after.value;
    add("generalization", {0.0, Interval{after.interval->low - mean, after.interval->high - mean}},
        "the new set's sampling noise; only its size is known");
  }
  if (!total.interval) {
    result.notes.emplace_back(
        "Some intervals are missing, since not both sets' sizes are known; give --images OLD,NEW.");
  }
  if (analysis.entries.front().adjusted) {
    double corrected = 0;
    for (const Entry& entry : analysis.entries)
      corrected += entry.adjusted.value_or(std::array<double, 2>())[1] / static_cast<double>(analysis.entries.size());
    add("after_jackknife", gap_between(before, {corrected}), "what remains at equal selection frequencies");
    result.values["lost_share"] = analysis.lost_share;
  }
  const double drop = total.value;
  result.highlights.push_back({drop < 0 ? "mean rise" : "mean drop", sformat("{:.1f} points", 100 * std::abs(drop)),
                               sformat("from {} to {}", percent(before.value), percent(after.value))});
  result.verdict = sformat("Accuracy {} by {:.1f} points on average, from {} to {}.", drop < 0 ? "rises" : "drops",
                           100 * std::abs(drop), percent(before.value), percent(after.value));
  return {"What the gap is made of",
          third ? ""
                : "Two test sets cannot tell adaptivity from distribution: that takes a third, drawn as the original "
                  "was. Ranks that hold, and "
                  "a linear slope above 1, are evidence against adaptivity, but no measure of it.",
          {table}};
}

LineChart jackknife_chart(const Analysis& analysis) {
  LineChart chart = {"jackknife", "Plug-in accuracy with fewer annotators",
                     "The jackknife follows this line to 0, and can be trusted as far as it is straight.",
                     "1 / annotators"};
  Series& series = chart.series.emplace_back();
  for (const auto& [annotators, accuracy] : analysis.plug_in_by_annotators) {
    if (std::isfinite(accuracy)) series.add(1 / static_cast<double>(annotators), {accuracy});
  }
  return chart;
}

Section model_section(const Analysis& analysis, const AnalysisOptions& options, Result& result) {
  constexpr size_t most_in_terminal = 40;
  Table table = {
      .id = "models",
      .caption =
          sformat("Effective robustness is how far a model lies above the {} line. Gaps and robustness are in points.",
                  options.scale),

      .columns = {{"model", "model"},
                  {"old", "original", Style::percent},
                  {"new", "new", Style::percent},
                  {"gap", "gap", Style::points},
                  {"rank_change", "places gained"},
                  {"effective_robustness", "effective robustness", Style::points}}};
  if (!options.relative_to.empty())
    table.columns.push_back({"relative_robustness", "relative robustness", Style::points});
  if (!options.votes.empty()) table.columns.push_back({"jackknife_accuracy", "corrected", Style::percent});
  for (const Entry& entry : analysis.entries) {
    const Cell gap = gap_between(cell_of(entry.before), cell_of(entry.after));
    const double gained = entry.old_rank - entry.new_rank;
    const Json change = gained == std::floor(gained) ? Json(std::lround(gained)) : Json(gained);
    std::vector<Cell>& row = table.rows.emplace_back(std::vector<Cell>{{entry.before.name},
                                                                       cell_of(entry.before),
                                                                       cell_of(entry.after),
                                                                       gap,
                                                                       {change},
                                                                       {or_null(entry.effective_robustness)}});
    const auto side = [](const Score& score, double rank) -> Json {
      return {{"accuracy", score.accuracy},
              {"interval", or_null(score.interval)},
              {"samples", score.images > 0 ? Json(score.images) : Json()},
              {"rank", rank}};
    };
    Json values = {{"name", entry.before.name},
                   {"old", side(entry.before, entry.old_rank)},
                   {"new", side(entry.after, entry.new_rank)},
                   {"gap", gap.value},
                   {"gap_interval", or_null(gap.interval)},
                   {"rank_change", change},
                   {"standard", entry.is_standard},
                   {"effective_robustness", or_null(entry.effective_robustness)},
                   {"extrapolated", entry.is_extrapolated}};
    if (entry.relative_robustness) row.push_back({values["relative_robustness"] = *entry.relative_robustness});
    if (entry.adjusted) {
      values["plug_in_accuracy"] = entry.adjusted->front();
      row.push_back({values["jackknife_accuracy"] = entry.adjusted->back()});
    }
    result.values["models"].push_back(values);
  }
  const Entry& best = *std::ranges::max_element(analysis.entries, {}, &Entry::effective_robustness);
  if (best.effective_robustness)
    result.highlights.push_back(
        {"most above the line", sformat("{:+.1f} points", 100 * *best.effective_robustness), best.before.name});
  Table brief = {.reach = Reach::terminal, .columns = table.columns, .rows = table.rows};
  for (std::vector<Cell>& row : brief.rows) row[1].interval = row[2].interval = std::nullopt;
  if (brief.rows.size() > most_in_terminal) brief.reach = Reach::nowhere;
  return {"By model", "The best on the original set first.", {table, brief}};
}

}  // namespace

Result describe(const Analysis& analysis, const std::array<Scores, 2>& sets, const std::optional<Scores>& third,
                const AnalysisOptions& options) {
  Result result = {.title = "Do the accuracies hold on a new test set?",
                   .subject = sformat("{} on {} and {}", counted(std::ssize(analysis.entries), "model"),
                                      short_path(sets[0].source), short_path(sets[1].source))};
  result.notes = analysis.notes;
  Section gaps = gap_section(analysis, third, result);
  if (!options.votes.empty()) gaps.blocks.emplace_back(jackknife_chart(analysis));
  const Section fits = fit_section(analysis, sets, result);
  result.values.update({{"scale", options.scale},
                        {"rank_correlation", or_null(analysis.rank_correlation)},
                        {"unmatched", {{"old", analysis.unmatched[0]}, {"new", analysis.unmatched[1]}}}});
  if (analysis.rank_correlation) {
    result.highlights.push_back(
        {"rank correlation", sformat("{:.3f}", *analysis.rank_correlation), "Spearman's, between the two sets"});
    result.verdict += sformat(" The rank correlation is {:.3f}.", *analysis.rank_correlation);
  }
  const Section models = model_section(analysis, options, result);
  result.sections = {fits, gaps, models};
  result.drop_repeated_notes();
  return result;
}

}  // namespace unseen::replicate
