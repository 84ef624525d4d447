#include "unseen/commands/anomaly/report.h"

#include "unseen/commands/ood/scoreboard.h"
#include "unseen/core/format.h"

namespace unseen::ood {
namespace {

void add_figures(const Inspection& inspection, const Runtime& runtime, Result& result) {
  const Examples& all = inspection.set;
  const Catalog& catalog = all.features->catalog;
  Sets sets;
  Scores scores;
  const auto add = [&](const std::string& name, const std::function<bool(int64_t)>& belongs) {
    const Indices places = indices_where(all.size(), std::cref(belongs));
    if (places.empty()) return;
    sets.push_back({sets.empty() ? "clean" : "near", name, {all.features, all.data, gathered(all.rows, places)}});
    scores.push_back(gathered(inspection.scores, places));
  };
  add("normal", [&](int64_t i) { return !inspection.is_anomalous[i]; });
  add("anomalous", [&](int64_t i) { return inspection.is_anomalous[i]; });
  for (int64_t label = 0; label < std::ssize(catalog.classes); ++label)
    add(catalog.classes[label],
        [&](int64_t i) { return inspection.is_anomalous[i] && catalog.labels[all.rows[i]] == label; });
  if (sets.size() == 3) sets.pop_back();

  const Scoreboard board(sets, runtime.seed);
  Table table = {.id = "classes", .reach = Reach::everywhere};
  table.columns = {{"class", "images"}, {"images", "count", Style::count}, {"auroc", "AUROC", Style::score}};
  if (inspection.threshold) table.columns.push_back({"flagged", "flagged", Style::percent});
  for (int64_t set = 0; set < std::ssize(sets); ++set) {
    Cell auroc;
    if (set > 0) {
      const MeanAuroc own = board.auroc(scores, {set});
      auroc = {own.estimate().value, own.interval(board.labels())};
    }
    const Cell flagged = flagged_share(scores[set], inspection.threshold);
    table.rows.push_back({{sets[set].name}, {sets[set].set.size()}, auroc, flagged});
    table.rows.back().resize(table.columns.size());
    result.values["sets"].push_back({{"name", sets[set].name},
                                     {"images", sets[set].set.size()},
                                     {"auroc", auroc.value},
                                     {"flagged", flagged.value}});
    if (set != 1 || !auroc.interval) continue;
    const std::string range = sformat("{:.3f} to {:.3f}", auroc.interval->low, auroc.interval->high);
    result.values.update({{"image_auroc", auroc.value}, {"image_auroc_interval", *auroc.interval}});
    result.highlights.insert(result.highlights.begin(), {"Image AUROC", show(auroc.value, Style::score), range});
    result.verdict = sformat("{} tells anomalous images from normal ones with an AUROC of {} ({}).{}",
                             inspection.method, show(auroc.value, Style::score), range,
                             auroc.interval->low <= 0.5 ? " That may be no better than chance." : "");
  }
  LineChart roc = {.id = "roc",
                   .title = "Anomalous images flagged",
                   .x_title = "normal images flagged",
                   .series = {{"anomalous"}},
                   .has_dots = false};
  for (const auto& [x, y] : board.roc(scores, 1).curve(300)) roc.series.front().add(x, {y});
  result.sections.push_back({"Whole images", "", {table}});
  result.sections.push_back(
      {"Curves",
       "",
       {roc, histogram_chart({{"anomalous", scores[1]}, {"normal", scores[0]}}, scores[0], inspection.threshold)}});
}

}  // namespace

void add_inspection(const Inspection& inspection, const Runtime& runtime, Result& result) {
  const std::vector<double>& scores = inspection.scores;
  const bool has_figures = contains(inspection.is_anomalous, true) && contains(inspection.is_anomalous, false);
  if (has_figures) add_figures(inspection, runtime, result);
  const Indices order = most_unusual(scores, std::ssize(scores));
  const auto add_pictures = [&](const std::string& title, Indices places, size_t most) {
    places.resize(std::min(places.size(), most));
    result.sections.push_back(
        {title, !inspection.maps ? ""
                : inspection.threshold
                    ? "Beside each image is its heat map, which is red at the threshold and yellow above it."
                    : "Beside each image is its heat map, which is yellow at the highest score of all."});
    result.sections.back().later = [=] {
      return std::vector<Block>{
          gallery_of(inspection.set, places, inspection.scores, inspection.threshold, inspection.maps, runtime)};
    };
  };
  add_pictures("The most unusual images", order, has_figures ? 12 : 32);
  if (has_figures) {
    Indices normal;
    Indices anomalous;
    for (const int64_t i : order) (inspection.is_anomalous[i] ? anomalous : normal).push_back(i);
    add_pictures("Normal images that look most unusual", normal, 8);
    add_pictures("Anomalous images that look most normal", {anomalous.rbegin(), anomalous.rend()}, 8);
  }

  Table table = {
      .id = "images", .reach = Reach::report, .columns = {{"path", "image"}, {"score", "score", Style::real}}};
  if (inspection.threshold) table.columns.push_back({"flagged", "flagged"});
  for (const int64_t i : order) {
    table.rows.push_back({{inspection.set.name(i)}, {scores[i]}, {scores[i] > inspection.threshold}});
    table.rows.back().resize(table.columns.size());
    Json& image = result.values["images"].emplace_back();
    for (size_t column = 0; column < table.columns.size(); ++column)
      image[table.columns[column].key] = table.rows.back()[column].value;
    result.row_names.push_back(inspection.set.name(i));
  }
  Table top = {.reach = Reach::terminal, .columns = table.columns};
  top.rows.assign(table.rows.begin(), table.rows.begin() + std::min<int64_t>(std::ssize(table.rows), 10));
  result.sections.push_back({"Every image", "", {table}});
  if (!has_figures) result.sections.back().blocks.emplace_back(top);
  if (!inspection.maps) return;
  result.tensors["maps"] = inspection.maps->grids().index_select(0, to_tensor(order));
  result.files["maps.safetensors"] = safetensors_bytes({result.tensors, {{"paths", dump_json(result.row_names)}}});
}

}  // namespace unseen::ood
