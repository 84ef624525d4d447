#include "unseen/commands/layers_report.h"

#include "unseen/core/format.h"

namespace unseen {
namespace {

using Layers = std::vector<LayerFeatures>;

/// "unseen kNN index"
std::string qualified(const ScoredClasses& part, const std::string& noun) {
  return part.name.empty() ? noun : part.name + " " + noun;
}

/// Of features from another tool, it is not known which layer is the deepest.
std::string last_name(const Layers& layers) {
  return layers.back().compute.is_null() ? layers.back().name : "the last layer";
}

Cell score_cell(const IndexCurve& curve, int64_t layer) {
  const Mark mark = layer == curve.ranking.best           ? Mark::best
                    : contains(curve.ranking.tied, layer) ? Mark::tied
                                                          : Mark::none;
  return {curve.layers[layer].value, curve.layers[layer].interval, mark};
}

Json choice_values(const IndexCurve& curve, const Layers& layers) {
  Json tied;
  for (const int64_t layer : curve.ranking.tied) tied.push_back(layers[layer].name);
  const LayerFeatures& shallowest = layers[curve.ranking.tied.front()];
  return {{"best_layer", layers[curve.ranking.best].name},
          {"beats_chance", curve.beats_chance},
          {"tied_layers", tied},
          {"shallowest_tied", {{"layer", shallowest.name}, {"compute", shallowest.compute}}}};
}

Table score_table(const std::vector<ScoredClasses>& parts, const Layers& layers) {
  Table table = {
      .id = "layers",
      .caption =
          "Solid marks the best layer and pale those that are statistically tied with it. Small figures are "
          "95% intervals. Compute is the share of the network's arithmetic that it takes to reach the layer.",
      .reach = Reach::everywhere,
      .columns = {{"layer", "layer"}, {"compute", "compute", Style::percent}},
      .baseline = {{"chance"}, {}}};
  for (const LayerFeatures& layer : layers) table.rows.push_back({{layer.name}, {layer.compute}});
  for (const ScoredClasses& part : parts) {
    for (const IndexCurve& curve : part.scores.curves) {
      const std::string title = qualified(part, separability_index(curve.name).short_title());
      table.columns.push_back({(part.name == "seen" ? "seen_" : "") + curve.name, title, Style::score});
      table.baseline.push_back({curve.chance});
      for (int64_t i = 0; i < std::ssize(layers); ++i) table.rows[i].push_back(score_cell(curve, i));
    }
  }
  return table;
}

Table sample_table(const std::vector<ScoredClasses>& parts) {
  Table table = {
      .id = "samples", .reach = Reach::nowhere, .columns = {{"path"}, {"class"}, {"set"}, {"fold"}, {"half"}}};
  for (const auto& [name, rows, catalog, scores] : parts) {
    for (int64_t i = 0; i < catalog.size(); ++i) {
      table.rows.push_back(
          {{catalog.names[i]}, {catalog.classes[catalog.labels[i]]}, {name}, {scores.folds[i]}, {scores.halves[i]}});
    }
  }
  return table;
}

Section curve_section(const std::vector<ScoredClasses>& parts, const Layers& layers) {
  Section section = {"Separation over depth",
                     "Higher is better, and bands are 95% intervals. The large dot is the best layer; the other filled "
                     "dots are statistically tied with it."};
  Strings ticks;
  for (const LayerFeatures& layer : layers) ticks.push_back(layer_tick(layer.name));
  for (size_t i = 0; const IndexInfo& index : separability_indices()) {
    LineChart chart = {index.name, index.title, index.meaning + ".", "layer", ticks};
    for (const ScoredClasses& part : parts) {
      const IndexCurve& curve = part.scores.curves[i];
      Series& series = chart.series.emplace_back(Series{.name = part.name, .chance = curve.chance});
      for (int64_t layer = 0; layer < std::ssize(layers); ++layer) series.points.push_back(score_cell(curve, layer));
    }
    section.blocks.emplace_back(chart);
    ++i;
  }
  return section;
}

std::string verdict(const ScoredClasses& part, const Layers& layers) {
  const IndexCurve& curve = part.scores.ranked();
  const auto& [best, tied] = curve.ranking;
  const LayerScore& score = curve.layers[best];
  const std::string classes =
      sformat("the {} {}", part.catalog.classes.size() - curve.left_out.size(), qualified(part, "classes"));
  if (!curve.beats_chance) {
    return sformat("No layer separates {} clearly better than chance ({} {:.3f} at best, {:.3f} by chance).", classes,
                   curve.title, score.value, curve.chance);
  }
  std::string text =
      sformat("{} separates {} best ({} {:.3f}, against ", layers[best].name, classes, curve.title, score.value);
  if (best + 1 < std::ssize(layers)) text += sformat("{:.3f} at {} and ", curve.layers.back().value, last_name(layers));
  text += sformat("{:.3f} by chance)", curve.chance);
  if (layers[tied.front()].compute.is_null()) return text + ".";
  if (layers[tied.front()].compute == 1) return text + ", so none of the network can be spared.";
  const std::string compute = percent(layers[tied.front()].compute, 0);
  if (tied.front() == best) return text + sformat(" and needs {} of the network's compute.", compute);
  return text + sformat("; {} ({:.3f}) is statistically tied with it and needs {} of the network's compute.",
                        layers[tied.front()].name, curve.layers[tied.front()].value, compute);
}

std::vector<Highlight> highlights(const Separability& scores, const Layers& layers) {
  const IndexCurve& curve = scores.ranked();
  const auto with_interval = [](const LayerScore& score) {
    return sformat("{:.3f} ({:.3f}–{:.3f})", score.value, score.interval.low, score.interval.high);
  };
  const int64_t best = curve.ranking.best;
  const LayerFeatures& shallowest = layers[curve.ranking.tied.front()];
  if (!curve.beats_chance) {
    return {{"Best layer", "none", "no layer is clearly above chance"},
            {"Highest " + curve.title, sformat("{:.3f}", curve.layers[best].value),
             sformat("chance is {:.3f}", curve.chance)}};
  }
  const auto gain_over = [&](const std::string& rival, double score) {
    return Highlight{"Gain over " + rival, sformat("{:+.3f}", curve.layers[best].value - score),
                     sformat("which scores {:.3f}", score)};
  };
  std::vector<Highlight> items = {
      {"Best layer", layers[best].name, curve.title + " " + with_interval(curve.layers[best])},
      {shallowest.compute.is_null() ? "First that ties" : "Shallowest that ties", shallowest.name,
       shallowest.compute.is_null() ? ""
                                    : sformat("needs {} of the network's compute", percent(shallowest.compute, 0))},
      best + 1 < std::ssize(layers) ? gain_over(last_name(layers), curve.layers.back().value)
                                    : gain_over("chance", curve.chance)};
  if (const auto& held_out = scores.held_out) {
    items.push_back({"On held-out images", sformat("{:.3f}", held_out->score.value),
                     sformat("{}, chosen on one half and scored on the other", layers[held_out->layer].name)});
  }
  return items;
}

Table choice_table(const std::vector<ScoredClasses>& parts, const Layers& layers) {
  Table table = {
      .caption =
          "A maximum over layers flatters itself. The held-out row chooses a layer on one half of the images "
          "and scores it on the other, so it does not; its score rests on half as many images.",
      .reach = Reach::everywhere,
      .columns = {{"", "chosen by"},
                  {"", "best layer"},
                  {"", "score", Style::score},
                  {"", "shallowest tied"},
                  {"", "its compute", Style::percent}}};
  for (const ScoredClasses& part : parts) {
    for (const IndexCurve& curve : part.scores.curves) {
      const LayerScore& score = curve.layers[curve.ranking.best];
      const LayerFeatures& shallowest = layers[curve.ranking.tied.front()];
      table.rows.push_back({{qualified(part, curve.title)},
                            {layers[curve.ranking.best].name},
                            {score.value, score.interval},
                            {shallowest.name},
                            {shallowest.compute}});
    }
    if (const auto& held_out = part.scores.held_out) {
      table.rows.push_back({{qualified(part, part.scores.ranked().title) + ", held out"},
                            {layers[held_out->layer].name},
                            {held_out->score.value, held_out->score.interval},
                            {},
                            {}});
    }
  }
  return table;
}

void add_notes(const ScoredClasses& part, Strings& notes) {
  const char* unit = part.catalog.groups.empty() ? "images" : "groups";
  for (const IndexCurve& curve : part.scores.curves) {
    if (curve.ceiling < 1) notes.push_back(ceiling_note(qualified(part, "classes"), curve.ceiling));
    if (curve.left_out.empty()) continue;
    notes.push_back(sformat("Left out of the {} for having fewer than two {}: {}.", curve.title, unit,
                            listed(gathered(part.catalog.classes, curve.left_out), 20)));
  }
  const auto [smallest, largest] =
      std::ranges::minmax(histogram(part.catalog.labels, std::ssize(part.catalog.classes)));
  if (largest < 30) {
    notes.push_back(
        sformat("With at most {} images a class, layers that differ widely can still be statistically tied.", largest));
  } else if (largest > 10 * smallest) {
    notes.push_back(sformat(
        "The {} range from {} to {} images, and the scores mostly reflect the large ones; --per-class evens them.",
        qualified(part, "classes"), smallest, with_commas(largest)));
  }
  if (!part.scores.held_out) {
    notes.push_back(sformat("The {} have too few {} to choose a layer on one half and score it on the other.",
                            qualified(part, "classes"), unit));
  }
}

}  // namespace

Json score_values(const ScoredClasses& part, const Layers& layers) {
  const Separability& scores = part.scores;
  Json values = choice_values(scores.ranked(), layers);
  values.update({{"ranked_by", scores.ranked().name}, {"held_out", nullptr}});
  if (const auto& held_out = scores.held_out) {
    values["held_out"] = {{"layer", layers[held_out->layer].name},
                          {"score", held_out->score.value},
                          {"interval", held_out->score.interval},
                          {"score_when_chosen", held_out->score_when_chosen}};
  }
  for (const IndexCurve& curve : scores.curves) {
    values["chance"][curve.name] = curve.chance;
    values["ceiling"][curve.name] = curve.ceiling;
    values["left_out"][curve.name] = gathered(part.catalog.classes, curve.left_out);
    values["by_index"][curve.name] = choice_values(curve, layers);
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    Json layer = {{"name", layers[i].name}, {"width", layers[i].values.size(1)}, {"compute", layers[i].compute}};
    for (const IndexCurve& curve : scores.curves) {
      layer[curve.name] = curve.layers[i].value;
      layer[curve.name + "_interval"] = curve.layers[i].interval;
      for (const auto& [key, detail] : curve.layers[i].details.items()) layer[curve.name + "_" + key] = detail;
    }
    values["layers"].push_back(layer);
  }
  return values;
}

Cell layer_score(const Json& layer, const std::string& index) {
  return {layer[index], layer[index + "_interval"].get<Interval>()};
}

Cell best_score(const Json& scores, const std::string& index) {
  const Json& layers = scores["layers"];
  return layer_score(
      *std::ranges::max_element(layers, {}, [&](const Json& layer) { return layer[index].get<double>(); }), index);
}

std::string ceiling_note(const std::string& classes, double ceiling) {
  return sformat("With a fixed k, even perfect separation of the {} has a kNN index of only {:.3f}.", classes, ceiling);
}

std::string layer_tick(const std::string& name) {
  if (name == embedding_name) return "emb";
  const Strings words = split(name, '.');
  Strings numbered;
  for (const std::string& word : words) {
    if (word.find_first_of("0123456789") != std::string::npos) numbered.push_back(word.substr(word.rfind('_') + 1));
  }
  return numbered.empty() ? words.back() : joined(numbered, ".");
}

Result report_layers(const Features& features, const std::vector<ScoredClasses>& parts,
                     const std::shared_ptr<Dataset>& data, const Runtime& runtime) {
  const Layers& layers = features.layers;
  const ScoredClasses& main = parts.front();
  Result result = describe_features(features);
  result.title = sformat("Which layer best separates the {}?", qualified(main, "classes"));
  result.verdict = verdict(main, layers);
  result.highlights = highlights(main.scores, layers);
  result.values.update(score_values(main, layers));
  for (const ScoredClasses& part : parts) {
    add_notes(part, result.notes);
    if (part.name.empty()) continue;
    result.values[part.name] = {{"samples", part.catalog.size()}, {"classes", part.catalog.classes}};
    result.values[part.name].update(score_values(part, layers));
  }
  result.run.update({{"nmi_normaliser", "arithmetic mean of the entropies"}});

  result.sections.push_back(curve_section(parts, layers));
  result.sections.push_back(scatter_section(features, main, data, runtime));
  result.sections.push_back(
      {"Every score", "", {score_table(parts, layers), choice_table(parts, layers), sample_table(parts)}});
  return result;
}

}  // namespace unseen
