#include "unseen/commands/finetune_report.h"

#include "unseen/commands/layers_report.h"
#include "unseen/commands/run_scores.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

/// The sets of classes that were scored, the one that matters most first.
Strings parts_of(const Json& entry) {
  Strings parts = {"unseen", "seen"};
  std::erase_if(parts, [&](const std::string& part) { return entry[part].is_null(); });
  return parts;
}

Table history_table(const Json& history) {
  const std::string part = parts_of(history[0]).front();
  Table table = {
      .id = "history",
      .caption = "The loss is the mean since the row above. Each index is that of its own best layer.",
      .reach = Reach::everywhere,
      .columns = {
          {"step", "step", Style::count}, {"loss", "loss", Style::score}, {"accuracy", "accuracy", Style::score}}};
  for (const IndexInfo& index : separability_indices())
    table.columns.push_back({part + "_" + index.name, part + " " + index.short_title(), Style::score});
  table.columns.push_back({"best_layer", "best layer"});
  for (const Json& entry : history) {
    std::vector<Cell> row = {{entry["step"]}, {entry["loss"]}, accuracy_cell(entry)};
    for (const IndexInfo& index : separability_indices()) row.push_back(best_score(entry[part], index.name));
    row.push_back({entry[part]["beats_chance"] == true ? entry[part]["best_layer"] : Json()});
    table.rows.push_back(row);
  }
  return table;
}

Table layer_table(const Json& history) {
  Table table = {.id = "layers", .reach = Reach::nowhere, .columns = {{"step"}, {"set"}, {"layer"}}};
  for (const IndexInfo& index : separability_indices()) table.columns.push_back({index.name});
  for (const Json& entry : history) {
    for (const std::string& part : parts_of(entry)) {
      for (const Json& layer : entry[part]["layers"]) {
        std::vector<Cell>& row = table.rows.emplace_back(std::vector<Cell>{{entry["step"]}, {part}, {layer["name"]}});
        for (const IndexInfo& index : separability_indices()) row.push_back(layer_score(layer, index.name));
      }
    }
  }
  return table;
}

Section training_section(const Journal& journal) {
  Section section = {"Over training", "Each index is that of the best layer at that step. Bands are 95% intervals."};
  for (const IndexInfo& index : separability_indices()) {
    LineChart chart = {"steps-" + index.name, index.title, index.meaning + ".", "step"};
    for (const std::string& part : parts_of(journal.history[0])) {
      Series& series = chart.series.emplace_back(Series{.name = part});
      for (const Json& entry : journal.history) series.add(entry["step"], best_score(entry[part], index.name));
    }
    section.blocks.emplace_back(chart);
  }
  Series accuracy;
  for (const Json& entry : journal.history) {
    if (!entry["accuracy"].is_null()) accuracy.add(entry["step"], accuracy_cell(entry));
  }
  section.blocks.emplace_back(LineChart{.id = "accuracy",
                                        .title = "Accuracy",
                                        .caption = "On test images of the seen classes.",
                                        .x_title = "step",
                                        .series = {accuracy}});
  section.blocks.emplace_back(LineChart{.id = "loss",
                                        .title = "Training loss",
                                        .caption = "Cross-entropy on the augmented training images.",
                                        .x_title = "step",
                                        .series = {loss_series("", journal.losses)}});
  return section;
}

Section depth_section(const Json& history) {
  const std::string part = parts_of(history[0]).front();
  Section section = {sformat("The {} classes over depth", part), "The large dot is the best layer."};
  std::map<std::string, Json> moments = {{"before", history[0][part]}};
  if (history.size() > 1) moments["after"] = history.back()[part];
  for (const IndexInfo& index : separability_indices()) {
    LineChart chart = {"layers-" + index.name, index.title, index.meaning + ".", "layer"};
    for (const Json& layer : history[0][part]["layers"]) chart.ticks.push_back(layer_tick(layer["name"]));
    for (const auto& [moment, scores] : moments) {
      Series& series = chart.series.emplace_back(Series{.name = moment});
      for (const Json& layer : scores["layers"]) {
        series.points.push_back(layer_score(layer, index.name));
        if (layer["name"] == scores["by_index"][index.name]["best_layer"]) series.points.back().mark = Mark::best;
      }
    }
    chart.series.front().chance = history[0][part]["chance"][index.name];
    section.blocks.emplace_back(chart);
  }
  return section;
}

void conclude(const Journal& journal, Result& result) {
  const Json& last = journal.history.back();
  const std::string part = parts_of(last).front();
  const std::string index = last[part]["ranked_by"];
  const std::string title = separability_index(index).title;
  const auto score_at = [&](const Json& entry) { return best_score(entry[part], index).value.get<double>(); };
  const auto layer_at = [&](const Json& entry) { return entry[part]["best_layer"].get<std::string>(); };
  if (!last["accuracy"].is_null()) {
    result.highlights.push_back(
        {"Accuracy", percent(last["accuracy"]),
         sformat("95% interval {} to {}", percent(last["interval"][0]), percent(last["interval"][1]))});
  }
  const auto beats_chance = [&](const Json& entry) { return entry[part]["beats_chance"].get<bool>(); };
  const auto place_at = [&](const Json& entry) {
    return beats_chance(entry) ? "at " + layer_at(entry) : "(as by chance)";
  };
  result.highlights.push_back({sformat("Best {} {}", part, title), sformat("{:.3f}", score_at(last)), place_at(last)});
  const std::string finding = beats_chance(last)
                                  ? sformat("{} separates the {} classes best", layer_at(last), part)
                                  : sformat("no layer separates the {} classes clearly better than chance", part);
  for (const std::string& scored : parts_of(last)) {
    if (const double ceiling = last[scored]["ceiling"]["knn"]; ceiling < 1)
      result.notes.push_back(ceiling_note(scored + " classes", ceiling));
  }
  if (journal.step() == 0) {
    result.verdict = sformat("Without training, {} ({} {:.3f}).", finding, title, score_at(last));
    return;
  }
  const Json& first = journal.history[0];
  result.verdict =
      sformat("After {}, accuracy on the seen classes is {}, and {}: {} {:.3f}, against {:.3f} {} before training.",
              counted(journal.step(), "step"), percent(last["accuracy"]), finding, title, score_at(last),
              score_at(first), place_at(first));
  result.highlights.push_back({"Change from training", sformat("{:+.3f}", score_at(last) - score_at(first)),
                               sformat("from {:.3f} {}", score_at(first), place_at(first))});
  for (const Json& entry : journal.history) {
    if (!journal.facts.contains("best") || entry["step"] != journal.facts["best"]["step"]) continue;
    const std::string score =
        part == "unseen" ? sformat("{} {:.3f}", title, score_at(entry)) : "accuracy " + percent(entry["accuracy"]);
    result.highlights.push_back({"Best step", dump_json(entry["step"]), score + ", on images that did not choose it"});
    result.verdict += sformat(" Of the trained steps, {} generalized best ({} on images that did not choose it).",
                              dump_json(entry["step"]), score);
  }
}

}  // namespace

Cell accuracy_cell(const Json& entry) {
  return entry["accuracy"].is_null() ? Cell() : Cell{entry["accuracy"], entry["interval"].get<Interval>()};
}

Result report_finetune(const RunFolder& folder, const DividedData& data, const std::string& model, int64_t batch_size) {
  const Journal& journal = folder.journal();
  Result result = {.title = "What does fine-tuning do to the seen and the unseen classes?",
                   .notes = data.notes,
                   .run = {{"model", model}, {"data", data.all->catalog().source}}};
  result.run.update(journal.facts["run"]);
  Strings sizes;
  Table samples = {.id = "samples", .reach = Reach::nowhere, .columns = {{"path"}, {"class"}, {"part"}}};
  for (const auto& [name, part] : {std::pair{"train", data.train.get()},
                                   {"seen", data.seen.get()},
                                   {"unseen", data.unseen.get()},
                                   {"choosing", data.choosing.get()}}) {
    result.values[name] = nullptr;
    if (part == nullptr) continue;
    const Catalog& catalog = part->catalog();
    for (int64_t row = 0; row < catalog.size(); ++row)
      samples.rows.push_back({{catalog.names[row]}, {catalog.classes[catalog.labels[row]]}, {name}});
    result.values[name] = {{"samples", catalog.size()}, {"classes", catalog.classes}};
    sizes.push_back(
        sformat("{} {} in {}", with_commas(catalog.size()), name, counted(std::ssize(catalog.classes), "class")));
  }
  result.subject =
      sformat("{} on {}. Images: {}", short_path(model), short_path(data.all->catalog().source), joined(sizes, "; "));

  std::map<std::string, std::string> skipped = journal.skipped;
  for (const Skipped& sample : data.all->catalog().skipped) skipped[sample.name] = sample.reason;
  const auto place = [](const fs::path& path) { return fs::exists(path) ? Json(path.string()) : Json(); };
  result.values.update({{"steps", journal.step()},
                        {"accuracy", journal.history.back()["accuracy"]},
                        {"interval", journal.history.back()["interval"]},
                        {"checkpoint", place(folder.last_model())},
                        {"best", journal.facts.value("best", Json())},

                        {"history", journal.history},
                        {"losses", journal.losses}});
  if (journal.facts.contains("best")) result.values["best"]["checkpoint"] = place(folder.best_model());
  conclude(journal, result);
  if (journal.step() > 0) {
    result.run["images_per_second"] = std::round(100 * batch_size / journal.seconds_per_step()) / 100;
    result.sections.push_back(training_section(journal));
    if (fs::exists(folder.last_model()))
      result.verdict += sformat(" The model is in {}.", folder.last_model().string());
  }
  result.sections.push_back(depth_section(journal.history));
  result.sections.push_back(
      {"Every measurement", "", {history_table(journal.history), layer_table(journal.history), samples}});
  add_skipped(skipped, result);
  return result;
}

}  // namespace unseen
