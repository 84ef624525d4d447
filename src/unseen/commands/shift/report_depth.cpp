#include <ATen/ops/cat.h>

#include "unseen/commands/shift/report.h"
#include "unseen/core/format.h"
#include "unseen/metrics/tsne.h"

namespace unseen::shift {
namespace {

struct Followed {
  std::string name;
  Depth depth;
};

using Measure = std::optional<double> LayerShift::*;

Cell cell_of(const std::optional<double>& value) { return {or_null(value)}; }

Series series_of(const std::string& name, const Depth& depth, Measure measure) {
  Series series = {name};
  for (const LayerShift& layer : depth.layers) series.points.push_back(cell_of(layer.*measure));
  return series;
}

std::vector<Block> charts_of(std::span<const Followed> sets) {
  LineChart moved = {
      "moved", "How far features move",
      "In units of the distance between two clean images. For other images, it is class means that are compared."};
  LineChart told = {"told-apart", "Shifted told from clean",
                    "The accuracy of a linear probe, on images that it was not fitted to."};
  LineChart probe = {"clean-probe", "A clean probe's accuracy",
                     "Fitted at each layer to half of the clean images, of up to 50 classes."};
  for (const auto& [name, depth] : sets) {
    moved.series.push_back(series_of(name, depth, &LayerShift::moved));
    told.series.push_back(series_of(name, depth, &LayerShift::told_apart));
    probe.series.push_back(series_of(name, depth, &LayerShift::shifted_probe));
  }
  told.series.front().chance = 0.5;
  probe.series.push_back(series_of("clean", sets.front().depth, &LayerShift::clean_probe));
  std::vector<Block> blocks;
  for (LineChart* chart : {&moved, &told, &probe}) {
    chart->x_title = "layer";
    for (const LayerShift& layer : sets.front().depth.layers)
      chart->ticks.push_back(replaced(replaced(layer.name, "layer.", ""), embedding_name, "emb."));
    if (!chart->series.front().points.back().value.is_null()) blocks.emplace_back(*chart);
  }
  return blocks;
}

std::vector<Block> tables_of(const std::vector<Followed>& sets) {
  Table summary = {.title = "At the last layer",
                   .columns = {{"", "shift"},
                               {"", "moved", Style::score},
                               {"", "told apart", Style::percent},
                               {"", "clean probe, clean", Style::percent},
                               {"", "clean probe, shifted", Style::percent},
                               {"", "most amplified by"},
                               {"", "most reduced by"}}};
  Table all = {.id = "layers",
               .reach = Reach::nowhere,
               .columns = {{"shift"}, {"layer"}, {"moved"}, {"told_apart"}, {"clean_probe"}, {"shifted_probe"}}};
  const auto add = [](Table& table, std::vector<Cell> row, const LayerShift& layer) -> std::vector<Cell>& {
    row.insert(row.end(), {cell_of(layer.moved), cell_of(layer.told_apart), cell_of(layer.clean_probe),
                           cell_of(layer.shifted_probe)});
    return table.rows.emplace_back(row);
  };
  for (const auto& [name, depth] : sets) {
    std::vector<Cell>& row = add(summary, {{name}}, depth.layers.back());
    row.insert(row.end(), {Cell{depth.steepest(1)}, Cell{depth.steepest(-1)}});
    for (const LayerShift& layer : depth.layers) add(all, {{name}, {layer.name}}, layer);
  }
  for (size_t c = summary.columns.size(); c-- > 0;) {
    if (std::ranges::any_of(summary.rows, [c](const std::vector<Cell>& row) { return !row[c].value.is_null(); }))
      continue;
    summary.columns.erase(summary.columns.begin() + c);
    for (std::vector<Cell>& row : summary.rows) row.erase(row.begin() + c);
  }
  summary.caption = "layers.csv has every layer.";
  return {summary, all};
}

Scatter scatter_of(const std::vector<Followed>& sets, const Runtime& runtime) {
  const Depth& first = sets.front().depth;
  Scatter scatter = {
      .id = "tsne",
      .title = "t-SNE of clean and shifted images at each layer",
      .caption = "Up to 100 images of each. Nearness means something, but the size of a gap or a cluster does not.",
      .classes = {"clean"}};
  std::vector<const Specimens*> parts = {&first.clean};
  for (const auto& [name, depth] : sets) {
    scatter.classes.push_back(name);
    parts.push_back(&depth.shifted);
  }
  std::vector<at::Tensor> pictures;
  for (const Specimens* part : parts) {
    scatter.names.insert(scatter.names.end(), part->names.begin(), part->names.end());
    scatter.labels.resize(scatter.names.size(), std::ssize(pictures));
    pictures.push_back(thumbnails(*part->data, part->names, 48, runtime));
  }
  scatter.thumbnails = at::cat(pictures);
  scatter.panels.resize(first.layers.size());
  scatter.first_shown = std::ssize(scatter.panels) - 1;
  runtime.for_each(std::ssize(scatter.panels), [&](int64_t i) {
    std::vector<at::Tensor> rows(parts.size());
    std::ranges::transform(parts, rows.begin(), [i](const Specimens* part) { return part->layers[i]; });
    const at::Tensor x = at::cat(rows);
    const bool is_constant = x.eq(x[0]).all().item<bool>();
    scatter.panels[i] = {first.layers[i].name, is_constant ? "the same for every image" : "",
                         is_constant ? x.new_zeros({x.size(0), 2}) : tsne(x, 30, {.seed = runtime.seed})};
  });
  return scatter;
}

}  // namespace

void add_depth(const Outcomes& outcomes, const Runtime& runtime, Result& result) {
  constexpr size_t most_charted = 5;
  constexpr size_t most_scattered = 4;
  std::vector<Followed> sets;
  for (const Outcome* outcome : worst_first(outcomes)) {
    if (outcome->depth) sets.push_back({outcome->name, *outcome->depth});
  }
  if (sets.empty()) return;
  Section section = {"Where in the network it is lost",
                     sformat("A layer amplifies a shift where the features move further than in the layer before, and "
                             "reduces it where they move less.{}",
                             sets.size() > most_charted ? " The charts show the five largest gaps." : ""),
                     charts_of(std::span(sets).first(std::min(sets.size(), most_charted)))};
  std::ranges::move(tables_of(sets), std::back_inserter(section.blocks));
  result.sections.push_back(section);

  if (const std::string layer = sets.front().depth.steepest(1); !layer.empty())
    say(result, sformat("The layer that most amplifies {} is {}.", sets.front().name, layer));

  sets.resize(std::min(sets.size(), most_scattered));
  result.sections.push_back({"Clean against shifted", "Drag the slider to follow the images through the network."});
  result.sections.back().later = [sets, runtime] { return std::vector<Block>{scatter_of(sets, runtime)}; };
}

}  // namespace unseen::shift
