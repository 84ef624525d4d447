#include "unseen/commands/shift/report.h"

#include "unseen/core/format.h"

namespace unseen::shift {
namespace {

Table gap_table(const Outcomes& outcomes, bool is_saved) {
  Table table = {
      .id = is_saved ? "shifts" : "",
      .caption = "The gap is the clean accuracy minus the shifted one, on the same classes. Ranges are 95% intervals.",
      .reach = is_saved ? Reach::nowhere : Reach::everywhere,
      .columns = {{"name", "shift"},
                  {"samples", "images", Style::count},
                  {"clean_accuracy", "clean", Style::percent},
                  {"accuracy", "shifted", Style::percent},
                  {"gap", "gap in points", Style::points},
                  {"compared", "compared on"}}};
  for (const Outcome& outcome : outcomes) {
    if (!is_saved && outcome.condition.corruption != nullptr) continue;
    const auto& [clean, shifted, gap] = outcome.gap;
    std::string compared = outcome.right.empty() ? "other images" : "the same images";
    if (outcome.values.contains("unmasked"))
      compared += sformat(", {} outputs", outcome.values["outputs"].get<int64_t>());
    table.rows.push_back({{outcome.name},
                          {outcome.values["samples"]},
                          {clean.value},
                          {shifted.value, shifted.interval},
                          {gap.value, gap.interval},
                          {compared}});
  }
  return table;
}

/// Mixed-same minus mixed-rand, which cancels what pasting a foreground does by itself.
std::optional<Rate> background_gap(const Outcomes& outcomes) {
  const auto named = [&](const char* name) {
    return std::ranges::find(outcomes, name, [](const Outcome& outcome) { return folded(outcome.name); });
  };
  const auto same = named("mixed same");
  const auto random = named("mixed rand");
  if (same == outcomes.end() || random == outcomes.end()) return std::nullopt;
  if (same->right.empty() || same->clean_rows != random->clean_rows)
    return difference(same->gap.shifted, random->gap.shifted);
  return paired_difference(same->right, random->right,
                           labels_of(same->clean->features.catalog).subset(same->clean_rows));
}

}  // namespace

std::string in_points(const Rate& gap) {
  return sformat("{:.1f} points (95% interval {:.1f} to {:.1f})", 100 * gap.value, 100 * gap.interval.low,
                 100 * gap.interval.high);
}

Result describe_clean(const Side& clean, const Strings& notes) {
  Result result = describe_features(clean.run->features);
  result.notes.insert(result.notes.begin(), notes.begin(), notes.end());
  const Rate rate = clean.accuracy();
  result.values["clean"] = {{"accuracy", rate.value}, {"interval", rate.interval}, {"samples", clean.rows.size()}};
  result.highlights.push_back({"clean accuracy", percent(rate.value), "95% interval " + rate.range()});
  result.verdict = sformat("Clean accuracy is {}.", percent(rate.value));
  return result;
}

void add_shifts(const Outcomes& outcomes, bool is_shown, Result& result) {
  result.values["shifts"] = Json::array();
  const Outcome* worst = nullptr;
  for (const Outcome& outcome : outcomes) {
    result.values["shifts"].push_back(outcome.values);
    if (!outcome.answers.empty()) result.answers[outcome.name] = outcome.answers;
    if (outcome.depth && !outcome.depth->layers.empty()) result.values["shifts"].back().update(outcome.depth->values());
    result.notes.insert(result.notes.end(), outcome.notes.begin(), outcome.notes.end());
    if (outcome.condition.corruption == nullptr && (worst == nullptr || outcome.gap.gap.value > worst->gap.gap.value))
      worst = &outcome;
  }
  Section section = {"What each shift costs", "", {gap_table(outcomes, /*is_saved=*/true)}};
  if (worst != nullptr && is_shown) {
    const Table table = gap_table(outcomes, /*is_saved=*/false);
    section.blocks.emplace_back(table);
    const Rate& gap = worst->gap.gap;
    say(result, sformat("On {} it is {}{}, {} of {}{}.", worst->name, percent(worst->gap.shifted.value),
                        worst->gap.clean.value == result.values["clean"]["accuracy"]
                            ? ""
                            : sformat(" against {} on the clean images that match it", percent(worst->gap.clean.value)),
                        table.rows.size() > 1 ? "the largest gap," : "a gap", in_points(gap),
                        gap.interval.low <= 0 && gap.interval.high >= 0 ? ", which could be chance" : ""));
    result.highlights.push_back({worst->name, percent(worst->gap.shifted.value), "a gap of " + in_points(gap)});
  }
  result.sections.push_back(section);
  if (const std::optional<Rate> gap = background_gap(outcomes)) {
    result.values["background_gap"] = {{"gap", gap->value}, {"interval", gap->interval}};
    result.highlights.push_back(
        {"BG-gap", sformat("{:.1f} points", 100 * gap->value), "a background of the same class, against any"});
    say(result, sformat("The background's class is worth {}.", in_points(*gap)));
  }
}

}  // namespace unseen::shift
