#include "unseen/commands/evaluate_report.h"

#include <set>

#include "unseen/core/format.h"

namespace unseen {
namespace {

Section class_section(const Evaluation& evaluation, const Catalog& catalog, Result& result) {
  Table table = {.id = "classes",
                 .columns = {{"class", "class"},
                             {"output", "output", Style::count},
                             {"output_name", "its name"},
                             {"matched_by", "matched by"},
                             {"samples", "images", Style::count},
                             {"accuracy", "accuracy", Style::percent}}};
  const std::vector<double> right = evaluation.right();
  const Labels labels(catalog.labels, catalog.groups);
  std::set<std::string> ways;
  for (size_t label = 0; const Indices& rows : catalog.rows_by_class()) {
    const std::string& name = catalog.classes[label];
    const auto& [output, by] = evaluation.matches[label++];
    const Rate rate = accuracy(gathered(right, rows), labels.subset(rows));
    const std::string output_name = short_name(evaluation.head, output);
    ways.insert(by);
    table.rows.push_back({{name}, {output}, {output_name}, {by}, {rows.size()}, {rate.value, rate.interval}});
    result.values["per_class"].push_back({{"class", name},
                                          {"output", output},
                                          {"output_name", output_name},
                                          {"matched_by", by},
                                          {"samples", rows.size()},
                                          {"accuracy", rate.value},
                                          {"interval", rate.interval}});
  }
  std::ranges::stable_sort(table.rows, {}, [](const std::vector<Cell>& row) { return row.back().value; });
  constexpr size_t most_in_terminal = 25;
  if (table.rows.size() <= most_in_terminal) table.reach = Reach::everywhere;
  if (table.reach != Reach::everywhere || ways.contains("number")) {
    const int64_t first = evaluation.matches.front().output;
    result.notes.push_back(sformat(
        "Classes were matched to the model's outputs by {}: '{}' is output {} ({}), and so on.",
        listed({ways.begin(), ways.end()}), catalog.classes.front(), first, short_name(evaluation.head, first)));
  }
  return {"By class", "The weakest first, each with the output that it was matched to.", {table}};
}

/// How often each true output was predicted as each output.
using Confusions = std::map<std::pair<int64_t, int64_t>, int64_t>;

/// Rows are the true outputs. The columns are those too, then up to `most_others` that were only predicted.
Heatmap confusion_matrix(const Confusions& confusions, const HeadClasses& head, size_t most_others) {
  std::map<int64_t, size_t> position;
  std::map<int64_t, int64_t> predicted;
  for (const auto& [pair, count] : confusions) {
    position.emplace(pair.first, position.size());
    predicted[pair.second] += count;
  }
  Heatmap matrix = {"confusion", "Confusion matrix", "Rows are the true classes, and columns the predictions."};
  for (const auto& [output, row] : position) matrix.rows.push_back(short_name(head, output));
  matrix.columns = matrix.rows;
  Indices others = indices_where(
      std::ssize(head), [&](int64_t output) { return predicted.contains(output) && !position.contains(output); });
  std::ranges::stable_sort(others, std::greater(), [&](int64_t output) { return predicted[output]; });
  for (size_t i = 0; i < others.size(); ++i) {
    if (i <= most_others) matrix.columns.push_back(i < most_others ? short_name(head, others[i]) : "any other");
    position[others[i]] = matrix.columns.size() - 1;
  }
  matrix.cells.assign(matrix.rows.size(), std::vector<double>(matrix.columns.size()));
  for (const auto& [pair, count] : confusions) matrix.cells[position[pair.first]][position[pair.second]] += count;
  return matrix;
}

Table as_table(const Heatmap& matrix) {
  Table table = {.id = matrix.id, .reach = Reach::nowhere, .columns = {{"class"}}};
  for (const std::string& name : matrix.columns) table.columns.push_back({name});
  for (size_t r = 0; r < matrix.rows.size(); ++r) {
    std::vector<Cell>& row = table.rows.emplace_back(1, Cell{matrix.rows[r]});
    for (const double count : matrix.cells[r]) row.push_back({std::llround(count)});
  }
  return table;
}

Section confusion_section(const Evaluation& evaluation, Result& result) {
  Confusions confusions;
  for (size_t row = 0; row < evaluation.truth.size(); ++row)
    ++confusions[{evaluation.truth[row], evaluation.predictions[row].output}];
  Table commonest = {.title = "The commonest mistakes",
                     .columns = {{"", "true class"}, {"", "predicted as"}, {"", "images", Style::count}}};
  for (const auto& [pair, count] : confusions) {
    const auto [truth, predicted] = pair;
    result.values["confusion"].push_back({{"output", truth}, {"predicted", predicted}, {"count", count}});
    if (truth != predicted)
      commonest.rows.push_back(
          {{short_name(evaluation.head, truth)}, {short_name(evaluation.head, predicted)}, {count}});
  }
  std::ranges::stable_sort(commonest.rows, std::greater(),
                           [](const std::vector<Cell>& row) { return row.back().value; });
  commonest.rows.resize(std::min<size_t>(commonest.rows.size(), 10));

  // A full matrix grows with the square of the classes. The list in the values does not.
  constexpr size_t most_drawn = 30;
  constexpr size_t most_tabulated = 2000;
  Section section = {"What is taken for what"};
  const size_t classes = evaluation.matches.size();
  if (classes <= most_drawn) section.blocks.emplace_back(confusion_matrix(confusions, evaluation.head, 8));
  if (classes <= most_tabulated) {
    section.later = [confusions, head = evaluation.head] {
      return std::vector<Block>{as_table(confusion_matrix(confusions, head, most_tabulated))};
    };
  }
  if (!commonest.rows.empty()) section.blocks.emplace_back(commonest);
  return section;
}

std::vector<Block> image_blocks(const Evaluation& evaluation, const Catalog& catalog, const Dataset& data,
                                const Runtime& runtime) {
  Table table = {
      .id = "predictions",
      .reach = Reach::nowhere,
      .columns = {
          {"path"}, {"class"}, {"output"}, {"predicted"}, {"predicted_name"}, {"confidence"}, {"correct"}, {"rank"}}};
  for (int64_t row = 0; row < catalog.size(); ++row) {
    const Prediction& prediction = evaluation.predictions[row];
    table.rows.push_back({{catalog.names[row]},
                          {catalog.classes[catalog.labels[row]]},
                          {evaluation.truth[row]},
                          {prediction.output},
                          {short_name(evaluation.head, prediction.output)},
                          {prediction.confidence},
                          {prediction.truth_rank == 1 ? 1 : 0},
                          {prediction.truth_rank}});
  }
  std::vector<Block> blocks;
  blocks.emplace_back(std::move(table));

  Indices wrong =
      indices_where(catalog.size(), [&](int64_t row) { return evaluation.predictions[row].truth_rank > 1; });
  std::ranges::stable_sort(wrong, std::greater(), [&](int64_t row) { return evaluation.predictions[row].confidence; });
  if (!wrong.empty()) blocks.emplace_back(gallery_of(evaluation, wrong, catalog, data, runtime));
  return blocks;
}

}  // namespace

Gallery gallery_of(const Evaluation& evaluation, Indices rows, const Catalog& catalog, const Dataset& data,
                   const Runtime& runtime) {
  rows.resize(std::min<size_t>(rows.size(), 18));
  const at::Tensor pictures = thumbnails(data, gathered(catalog.names, rows), 192, runtime);
  Gallery gallery;
  for (const int64_t row : rows) {
    const Prediction& prediction = evaluation.predictions[row];
    gallery.items.push_back(
        {pictures[std::ssize(gallery.items)],
         sformat("{}, {}", short_name(evaluation.head, prediction.output), percent(prediction.confidence, 0)),
         {"labelled " + short_name(evaluation.head, evaluation.truth[row]), fs::path(catalog.names[row]).filename()}});
  }
  return gallery;
}

void add_breakdown(const Evaluation& evaluation, const Catalog& catalog, const SharedData& data, const Runtime& runtime,
                   Result& result) {
  result.sections.push_back(class_section(evaluation, catalog, result));
  result.sections.push_back(confusion_section(evaluation, result));
  result.sections.push_back({"The most confident mistakes"});
  result.sections.back().later = [=] { return image_blocks(evaluation, catalog, *data, runtime); };
}

}  // namespace unseen
