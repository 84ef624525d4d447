#include "unseen/commands/layers_measures.h"

#include <cmath>

#include "unseen/core/format.h"
#include "unseen/metrics/cka.h"
#include "unseen/metrics/measures.h"

namespace unseen {
namespace {

at::Tensor rows_of(const at::Tensor& values, const Indices& rows) {
  return rows == first_indices(values.size(0)) ? values : values.index_select(0, to_tensor(rows));
}

std::string name_of(const Features& features) {
  const std::string model = features.origin.value("model", "");
  return model.empty() ? features.catalog.source : model;
}

/// Rows that are paired by name must not contradict each other.
void require_same_classes(const Catalog& ours, const Catalog& theirs) {
  if (ours.classes.empty() || theirs.classes.empty()) return;
  std::map<int64_t, int64_t> partners;
  std::map<int64_t, int64_t> reverse;
  for (int64_t row = 0; row < ours.size(); ++row) {
    partners.emplace(ours.labels[row], theirs.labels[row]);
    reverse.emplace(theirs.labels[row], ours.labels[row]);
  }
  // One set of labels may be coarser than the other.
  const auto determines = [&](const Indices& from, const Indices& to, const std::map<int64_t, int64_t>& image) {
    return std::ranges::equal(from, to, [&](int64_t a, int64_t b) { return image.at(a) == b; });
  };
  if (determines(ours.labels, theirs.labels, partners) || determines(theirs.labels, ours.labels, reverse)) return;
  throw Error("--against", "the two sets of features label their rows differently, so they may not be in one order",
              "save them in the same order, or each with the `paths` of its rows");
}

void append_layers(const Features& features, const Indices& rows, std::vector<at::Tensor>& layers) {
  for (const LayerFeatures& layer : features.layers) layers.push_back(rows_of(layer.values, rows));
}

/// Fills in a heatmap of the layers of `down` against those of `across`, and returns its values.
Json add_cka(Heatmap chart, const Features& down, const Features& across, const at::Tensor& cka, Result& result) {
  chart.style = Style::score;
  Table table = {.id = chart.id, .reach = Reach::nowhere, .columns = {{"layer"}}};
  for (const LayerFeatures& layer : across.layers) {
    chart.columns.push_back(layer.name);
    table.columns.push_back({layer.name});
  }
  Json values;
  for (const LayerFeatures& layer : down.layers) {
    chart.cells.push_back(to_vector<double>(cka[std::ssize(chart.rows)]));
    chart.rows.push_back(layer.name);
    table.rows.push_back({{layer.name}});
    values.push_back(Json::array());
    for (const double value : chart.cells.back()) {
      values.back().push_back(or_null(value));
      table.rows.back().push_back({or_null(value)});
    }
  }
  result.sections.push_back({chart.title,
                             "Linear CKA is 1 for two layers that lay the images out alike, up to rotation and scale, "
                             "and 0 for unrelated ones.",
                             {chart, table}});
  return {{"rows", chart.rows}, {"columns", chart.columns}, {"values", values}};
}

Section measure_section(const Json& layers, const std::vector<MeasureInfo>& measures) {
  Section section = {"Other measures over depth", "A gap is a layer whose features are the same for every image."};
  Table table = {.id = "measures", .reach = Reach::everywhere, .columns = {{"layer", "layer"}}};
  for (const Json& layer : layers) table.rows.push_back({{layer["name"]}});
  for (const MeasureInfo& measure : measures) {
    LineChart chart = {measure.name, measure.title, measure.meaning + ".", "layer", {}, {Series()}};
    table.columns.push_back({measure.name, measure.title, Style::score});
    for (size_t i = 0; i < layers.size(); ++i) {
      chart.ticks.push_back(layer_tick(layers[i]["name"]));
      chart.series[0].points.push_back({layers[i][measure.name]});
      table.rows[i].push_back({layers[i][measure.name]});
    }
    section.blocks.emplace_back(chart);
  }
  section.blocks.emplace_back(table);
  return section;
}

}  // namespace

Strings measure_names() {
  Strings names = {"all"};
  for (const MeasureInfo& measure : all_measures()) names.push_back(measure.name);
  return names;
}

void add_measures(const Features& features, const ScoredClasses& part, const Strings& chosen, const Runtime& runtime,
                  Result& result) {
  const bool has_labels = !part.catalog.classes.empty();
  const bool takes_all = contains(chosen, "all") || (chosen.empty() && !has_labels);
  std::vector<MeasureInfo> measures;
  Strings names;
  for (const MeasureInfo& measure : layer_measures()) {
    const bool is_implied = takes_all && (has_labels || !measure.needs_labels);
    if (!is_implied && !contains(chosen, measure.name)) continue;
    measures.push_back(measure);
    names.push_back(measure.name);
  }
  if (!names.empty()) {
    const Labels labels = labels_of(part.catalog);
    const int64_t depth = std::ssize(features.layers);
    std::vector<std::vector<double>> values(depth);
    Progress progress(runtime.progress, {.task = "Measuring layers", .unit = "layer", .total = depth});
    runtime.for_each(depth, [&](int64_t i) {
      values[i] = measure_layer(rows_of(features.layers[i].values, part.rows), &labels, names);
      progress.advance();
    });
    Json& layers = result.values["layers"];
    for (int64_t i = 0; i < depth; ++i) {
      for (size_t m = 0; m < names.size(); ++m) layers[i][names[m]] = or_null(values[i][m]);
    }
    if (!part.name.empty()) result.values[part.name]["layers"] = Json(layers);
    result.sections.push_back(measure_section(result.values["layers"], measures));
  }
  if (!takes_all && !contains(chosen, "cka")) return;
  std::vector<at::Tensor> layers;
  append_layers(features, part.rows, layers);
  result.values["cka"] =
      add_cka({"cka", "How alike the layers are"}, features, features, linear_cka(layers, runtime), result);
}

void add_comparison(const Features& features, const ScoredClasses& part, const Features& other, const Runtime& runtime,
                    Result& result) {
  const std::string name = name_of(other);
  std::map<std::string_view, int64_t> their_rows;
  for (int64_t row = 0; row < other.catalog.size(); ++row) their_rows[other.catalog.names[row]] = row;
  Indices shared;
  Indices theirs;
  for (int64_t row = 0; row < part.catalog.size(); ++row) {
    if (!their_rows.contains(part.catalog.names[row])) continue;
    shared.push_back(row);
    theirs.push_back(their_rows[part.catalog.names[row]]);
  }
  const Indices ours = gathered(part.rows, shared);
  if (ours.size() < 4)
    throw Error("--against", "the two models have fewer than four images in common", "run both on the same images");
  require_same_classes(part.catalog.subset(shared), other.catalog.subset(theirs));
  std::vector<at::Tensor> layers;
  append_layers(features, ours, layers);
  append_layers(other, theirs, layers);
  const int64_t depth = std::ssize(features.layers);
  const at::Tensor cka = linear_cka(layers, runtime).slice(0, 0, depth).slice(1, depth);
  Json values = {{"model", name}, {"samples", ours.size()}};
  values.update(add_cka({"cka-against", "How alike the two models are",
                         sformat("Down: {}. Across: {}.", short_path(name_of(features)), short_path(name))},
                        features, other, cka, result));
  result.values["against"] = values;

  Table table = {.reach = Reach::terminal,
                 .columns = {{"", "layer"}, {"", "most like, in " + short_path(name)}, {"", "CKA", Style::score}}};
  for (int64_t i = 0; i < depth; ++i) {
    const auto nearest = cka[i].nan_to_num(-1).argmax().item<int64_t>();
    const Json score = or_null(cka[i][nearest].item<double>());
    if (!score.is_null()) table.rows.push_back({{features.layers[i].name}, {other.layers[nearest].name}, {score}});
  }
  result.sections.back().blocks.emplace_back(table);
}

Result report_unlabelled(const Features& features, const ScoredClasses& part, const Strings& chosen,
                         const Runtime& runtime) {
  Result result = describe_features(features);
  result.title = "How does each layer lay these images out?";
  result.values["best_layer"] = nullptr;
  for (const LayerFeatures& layer : features.layers) {
    Json values = {{"name", layer.name}, {"width", layer.values.size(1)}, {"compute", layer.compute}};
    for (const IndexInfo& index : separability_indices()) values[index.name] = nullptr;
    result.values["layers"].push_back(values);
  }
  add_measures(features, part, chosen, runtime, result);
  Strings findings;
  for (const MeasureInfo& measure : layer_measures()) {
    const Json& layers = result.values["layers"];
    const Json& peak = *std::ranges::max_element(layers, {}, [&](const Json& layer) {
      const Json value = layer.value(measure.name, Json());
      return value.is_null() ? -HUGE_VAL : value.get<double>();
    });
    if (peak.value(measure.name, Json()).is_null()) continue;
    const std::string value = sformat("{:.1f}", peak[measure.name].get<double>());
    findings.push_back(sformat("{} peaks at {} ({})", measure.title, peak["name"].get<std::string>(), value));
    result.highlights.push_back({"Highest " + measure.title, value, "at " + peak["name"].get<std::string>()});
  }
  result.verdict =
      sformat("The images have no labels, so no layer can be named the best; for that, {}.",
              features.layers.front().compute.is_null() ? "give --labels" : "put each class in a folder of its own");
  if (!findings.empty()) result.verdict = listed(findings) + ". " + result.verdict;
  return result;
}

}  // namespace unseen
