#include "unseen/commands/shift/corruption_errors.h"

#include <set>

#include "unseen/commands/shift/report.h"
#include "unseen/core/format.h"
#include "unseen/metrics/corruption_error.h"

namespace unseen::shift {
namespace {

using Suite = std::vector<const Outcome*>;

template <class Range, class Value>
double mean_over(const Range& items, Value of) {
  double sum = 0;
  for (const auto& item : items) sum += of(item);
  return sum / static_cast<double>(std::size(items));
}

/// One corruption over its severities.
struct Errors {
  const Corruption* corruption = nullptr;
  Suite outcomes;
  double error = 0;
  double ce = NAN;
  double relative_ce = NAN;
};

ScaledErrors scaled(const std::vector<Errors>& all, const Baseline& baseline, bool as_printed = false) {
  std::vector<CorruptionError> own;
  std::vector<CorruptionError> theirs;
  for (const Errors& errors : all) {
    own.push_back({errors.error, errors.error - mean_over(errors.outcomes, [](const Outcome* outcome) {
                                   return outcome->gap.gap.value;
                                 })});
    theirs.push_back({baseline.errors.at(errors.corruption->name), baseline.clean_error});
  }
  return {own, theirs, as_printed};
}

std::vector<Errors> errors_of(const Outcomes& outcomes, const std::optional<Baseline>& baseline) {
  std::vector<Errors> all;
  for (const Corruption& corruption : corruptions()) {
    Errors errors = {&corruption};
    for (const Outcome& outcome : outcomes) {
      if (outcome.condition.corruption == &corruption) errors.outcomes.push_back(&outcome);
    }
    if (errors.outcomes.empty()) continue;
    errors.error = mean_over(errors.outcomes, [](const Outcome* outcome) { return 1 - outcome->gap.shifted.value; });
    if (baseline) {
      const ScaledErrors ratios = scaled({errors}, *baseline);
      errors.ce = ratios.ce.front();
      errors.relative_ce = ratios.relative_ce.front();
    }
    all.push_back(errors);
  }
  return all;
}

/// Each image's own mean error; nothing unless every set holds the same images.
std::vector<double> errors_by_image(const std::vector<Errors>& counted) {
  const Outcome& first = *counted.front().outcomes.front();
  std::vector<double> errors(first.right.size());
  for (const Errors& corruption : counted) {
    for (const Outcome* outcome : corruption.outcomes) {
      if (outcome->clean_rows != first.clean_rows) return {};
      for (size_t i = 0; i < errors.size(); ++i)
        errors[i] += (1 - outcome->right[i]) / static_cast<double>(counted.size() * corruption.outcomes.size());
    }
  }
  return errors;
}

std::optional<Interval> mean_error_interval(const std::vector<Errors>& counted) {
  const Outcome& first = *counted.front().outcomes.front();
  const std::vector<double> errors = errors_by_image(counted);
  if (errors.empty()) return std::nullopt;
  return confidence_interval(mean_of(errors), labels_of(first.clean->features.catalog).subset(first.clean_rows));
}

Section section_of(const std::vector<Errors>& all, bool has_baseline) {
  std::set<int64_t> levels;
  std::map<std::string, std::map<int64_t, Suite>> groups;
  for (const Errors& errors : all) {
    for (const Outcome* outcome : errors.outcomes) {
      levels.insert(outcome->condition.severity);
      groups[errors.corruption->group][outcome->condition.severity].push_back(outcome);
    }
  }
  Table table = {.id = "corruptions",
                 .title = "Accuracy at each severity",
                 .reach = Reach::everywhere,
                 .columns = {{"corruption", "corruption"}}};
  for (const int64_t level : levels)
    table.columns.push_back({sformat("accuracy_{}", level), std::to_string(level), Style::percent});
  table.columns.push_back({"error", "mean error", Style::percent});
  const Style style =
      all.front().corruption->is_for_clouds ? Style::score : Style::points;  // As each field prints them.
  if (has_baseline)
    table.columns.insert(table.columns.end(), {{"ce", "CE", style}, {"relative_ce", "relative CE", style}});
  for (const Errors& errors : all) {
    std::vector<Cell>& row = table.rows.emplace_back(1 + levels.size());
    row[0] = {errors.corruption->name};
    for (const Outcome* outcome : errors.outcomes)
      row[1 + std::distance(levels.begin(), levels.find(outcome->condition.severity))] = {outcome->gap.shifted.value};
    row.push_back({errors.error, mean_error_interval({errors})});
    if (has_baseline) row.insert(row.end(), {Cell{or_null(errors.ce)}, Cell{or_null(errors.relative_ce)}});
  }
  LineChart chart = {
      "severity", "Accuracy by severity", "The mean over each group of corruptions.", "severity", {"clean"}};
  for (const int64_t level : levels) chart.ticks.push_back(std::to_string(level));
  for (auto& [group, by_level] : groups) {
    Series& series =
        chart.series.emplace_back(group, std::vector<Cell>{{all.front().outcomes.front()->gap.clean.value}});
    for (const int64_t level : levels)
      series.points.push_back(
          {or_null(mean_over(by_level[level], [](const Outcome* outcome) { return outcome->gap.shifted.value; }))});
  }
  return {"Corruptions", "", {table, chart}};
}

}  // namespace

Baseline::Baseline(const std::string& typed, const std::vector<Condition>& conditions, const Setting& setting,
                   bool is_published_data) {
  if (conditions.empty()) throw Error("--baseline", "no corruptions are run", "add --corruptions, or leave it out");
  std::map<std::string, double> counts;
  for (const Condition& condition : conditions) ++counts[condition.corruption->name];
  const bool of_clouds = conditions.front().corruption->is_for_clouds;
  const std::string reference = of_clouds ? "DGCNN" : "AlexNet";
  is_published = folded(typed) == folded(reference) && (is_published_data || !fs::exists(typed));
  if (is_published) {
    constexpr const char* instead = "give another model's result on the same images as the baseline";
    if (!is_published_data) {
      throw Error("--baseline",
                  of_clouds ? "DGCNN's errors are those on 1,024 points of each of ModelNet40's 2,468 test clouds"
                            : "AlexNet's errors are those of an ImageNet head on ImageNet's classes",
                  instead);
    }
    if (conditions.size() != counts.size() * severities)
      throw Error("--baseline", reference + "'s errors are known only over all five severities",
                  sformat("run them all, or {}", instead));
    name = reference;
    clean_error = of_clouds ? dgcnn_clean_error : alexnet_clean_error;
    for (const Condition& condition : conditions)
      errors[condition.corruption->name] = condition.corruption->published_error;
    return;
  }
  const fs::path file = fs::is_directory(typed) ? fs::path(typed) / "result.json" : fs::path(typed);
  const std::string remedy = sformat(
      "give '{}', or what `unseen shift --out` saved for the same data, corruptions and severities", folded(reference));
  if (!fs::exists(file)) throw Error(file, "there is no such file", remedy);
  const ParsedJson saved = parse_json_object(map_file(file).view(), file, remedy);
  try {
    const ParsedJson& theirs = saved.at("corruption");
    if (theirs.at("images") != setting.images) throw Error(file, "it is a result on other images", remedy);
    if (const std::string strengths = theirs.at("strengths"); strengths != setting.strengths)
      throw Error(file, sformat("its corruptions ({}) are not made as these are ({})", strengths, setting.strengths),
                  remedy);
    name = short_path(saved.at("run").at("model"));
    const ParsedJson& shifts = saved.at("shifts");
    for (const Condition& condition : conditions) {
      const auto match =
          std::ranges::find(shifts, condition.name(), [](const ParsedJson& shift) { return shift.value("name", ""); });
      if (match == shifts.end()) throw Error(file, sformat("it has no result for {}", condition.name()), remedy);
      errors[condition.corruption->name] +=
          (1 - match->at("accuracy").get<double>()) / counts[condition.corruption->name];
      clean_error += (1 - match->at("clean_accuracy").get<double>()) / static_cast<double>(conditions.size());
    }
  } catch (const ParsedJson::exception&) {
    throw Error(file, "it is not a result of `unseen shift` on corruptions", remedy);
  }
}

void add_corruption_errors(const Outcomes& outcomes, const Setting& setting, const std::optional<Baseline>& baseline,
                           Result& result) {
  const std::vector<Errors> all = errors_of(outcomes, baseline);
  if (all.empty()) return;
  std::vector<Errors> scored = all;
  std::erase_if(scored, [](const Errors& errors) { return !errors.corruption->is_benchmark(); });
  const bool of_clouds = all.front().corruption->is_for_clouds;
  const size_t published = CorruptionOptions().conditions(of_clouds).size() / severities;
  const bool is_complete = scored.size() == published && std::ranges::all_of(scored, [](const Errors& errors) {
                             return errors.outcomes.size() == severities;
                           });
  if (scored.empty()) scored = all;
  const double error = mean_over(scored, std::mem_fn(&Errors::error));
  const double mce = baseline ? scaled(scored, *baseline).mce : NAN;
  const double relative_mce = baseline ? scaled(scored, *baseline).relative_mce : NAN;
  const std::optional<Interval> interval = mean_error_interval(scored);
  const Outcome& first = *scored.front().outcomes.front();
  for (size_t i = 0; const double own : errors_by_image(scored))
    result.answers[""][first.clean->features.catalog.names[first.clean_rows[i++]]] = 1 - own;

  Json& values = result.values["corruption"] = {{"mean_error", error},
                                                {"interval", or_null(interval)},
                                                {"baseline", baseline ? Json(baseline->name) : Json()},
                                                {"mce", or_null(mce)},
                                                {"relative_mce", or_null(relative_mce)},
                                                {"complete", is_complete},
                                                {"generated", first.is_generated},
                                                {"strengths", setting.strengths},
                                                {"images", setting.images}};
  for (const Errors& errors : scored) values["over"].push_back(errors.corruption->name);
  for (const Errors& errors : all)
    values["corruptions"].push_back({{"name", errors.corruption->name},
                                     {"error", errors.error},
                                     {"interval", or_null(mean_error_interval({errors}))},
                                     {"ce", or_null(errors.ce)},
                                     {"relative_ce", or_null(errors.relative_ce)}});

  const std::string over = is_complete          ? sformat("the benchmark's {} corruptions", published)
                           : scored.size() == 1 ? scored.front().corruption->name
                                                : counted(std::ssize(scored), "corruption");
  const Errors& worst = *std::ranges::max_element(all, {}, &Errors::error);
  Strings levels;
  for (const Outcome* outcome : worst.outcomes) levels.push_back(std::to_string(outcome->condition.severity));
  const std::string at = levels.size() == severities ? "" : sformat(" at severity {}", listed(levels));
  say(result,
      sformat(
          "Mean error over {}{} is {}{}.", over, at, percent(error),
          all.size() > 1 ? sformat(", and {} hurts most, at {}", worst.corruption->name, percent(worst.error)) : ""));
  result.highlights.push_back({"mean corruption error", percent(error),
                               interval ? "95% interval " + Rate{error, *interval}.range() : "over " + over});
  if (all.size() > 1)
    result.highlights.push_back({"hurts most", worst.corruption->name, "mean error " + percent(worst.error)});
  if (baseline) {
    const auto shown = [&](double value) -> std::string {
      if (!std::isfinite(value)) return "undefined";
      return of_clouds ? sformat("{:.3f}", value) : sformat("{:.1f}", 100 * value);
    };
    if (of_clouds && baseline->is_published) {
      const ScaledErrors printed = scaled(scored, *baseline, /*as_printed=*/true);
      values["as_printed"] = {{"mce", printed.mce}, {"relative_mce", printed.relative_mce}};
      result.notes.push_back(
          sformat("Rounded at each step, as the published tables are, mCE is {} and relative mCE {}.",
                  shown(printed.mce), shown(printed.relative_mce)));
    }
    say(result, sformat("Against {}, mCE is {} and relative mCE {}.", baseline->name, shown(mce), shown(relative_mce)));
    result.highlights.push_back(
        {"mCE", shown(mce), sformat("against {}; relative mCE {}", baseline->name, shown(relative_mce))});
    if (!std::isfinite(relative_mce))
      result.notes.emplace_back("A ratio is undefined where the baseline loses nothing to a corruption.");
    if (!is_complete)
      result.notes.push_back(
          sformat("Published mCE is over {} corruptions at five severities, and this is over fewer.", published));
  }
  result.sections.push_back(section_of(all, baseline.has_value()));
}

}  // namespace unseen::shift
