#include "unseen/commands/study_report.h"

#include <cmath>

#include "unseen/commands/finetune_report.h"
#include "unseen/commands/layers_report.h"
#include "unseen/core/format.h"
#include "unseen/report/render.h"

namespace unseen {
namespace {

/// The mean over seeds, with their standard deviation and their mean interval. Null if a run has no such value.
template <class Pick>
Cell over_seeds(const ModelRuns& model, Pick pick) {
  std::vector<double> values;
  Interval interval;
  const auto count = static_cast<double>(model.runs.size());
  for (const Json& run : model.runs) {
    const Cell cell = pick(run);
    if (!cell.interval) return {};
    values.push_back(cell.value);
    interval = {interval.low + cell.interval->low / count, interval.high + cell.interval->high / count};
  }
  const auto [mean, offsets, unused] = mean_of(values);
  Cell cell = {mean, interval};
  if (count > 1)
    cell.deviation = std::sqrt(std::inner_product(offsets.begin(), offsets.end(), offsets.begin(), 0.0) / (count - 1));
  return cell;
}

const Json& history_of(const ModelRuns& model) { return model.runs.front()["history"]; }
size_t last_of(const ModelRuns& model) { return history_of(model).size() - 1; }

Cell accuracy_of(const ModelRuns& model) {
  return over_seeds(model, [](const Json& run) { return accuracy_cell(run["history"].back()); });
}

/// One index over the layers, at one measurement. As in the paper, seeds are averaged before the best layer is taken.
struct Curve {
  Curve(const ModelRuns& model, size_t moment, const std::string& part, const std::string& index) {
    const auto layers_of = [&](const Json& run) -> const Json& { return run["history"][moment][part]["layers"]; };
    if (history_of(model)[moment][part].is_null()) return;
    for (const Json& layer : layers_of(model.runs.front())) {
      points.push_back(
          over_seeds(model, [&](const Json& run) { return layer_score(layers_of(run).at(points.size()), index); }));
      if (best.value.is_null() || points.back().value > best.value) {
        best = points.back();
        best_layer = layer["name"];
      }
    }
  }

  std::vector<Cell> points;
  Cell best;
  std::string best_layer;
};

Cell without_interval(Cell cell) {
  cell.interval.reset();
  return cell;
}

Json values_of(const Cell& cell) {
  if (cell.value.is_null()) return nullptr;
  return {{"mean", cell.value},
          {"deviation", cell.deviation ? Json(*cell.deviation) : Json()},
          {"interval", cell.interval.value_or(Interval())}};
}

/// The tables and charts of one data set.
class DataReport {
 public:
  explicit DataReport(const DataRuns& runs) : data_(runs.data), models_(runs.models), number_(runs.number) {
    const Json& first = history_of(models_.front())[0];
    std::erase_if(parts_, [&](const std::string& part) { return first[part].is_null(); });
    part_ = parts_.back();
    index_ = separability_index(first[part_]["ranked_by"]);
    ranking_ = first_indices(std::ssize(models_));
    std::ranges::stable_sort(ranking_, std::greater(), [&](int64_t i) { return ranked(i).best.value.get<double>(); });
  }

  /// Tables 1 and 2 of the paper.
  Table table() const {
    Table table = {
        .id = sformat("table-{}", number_),
        .title = data_,
        .caption = sformat("{}Each index is that of the model's best layer for it.",
                           models_[0].runs.size() > 1
                               ? sformat("Mean and standard deviation over {} seeds. ", models_[0].runs.size())
                               : ""),
        .reach = Reach::everywhere,
        .columns = {{"measure", ""}}};
    for (const ModelRuns& model : models_) table.columns.push_back({model.model, model.model, Style::score});
    const auto add = [&](const std::string& title, const auto& pick) {
      std::vector<Cell> row = {{title}};
      for (const ModelRuns& model : models_) row.push_back(without_interval(pick(model)));
      if (std::ranges::any_of(row.begin() + 1, row.end(), [](const Cell& cell) { return !cell.value.is_null(); }))
        table.rows.push_back(row);
    };
    add("accuracy", accuracy_of);
    for (const IndexInfo& index : separability_indices()) {
      for (const std::string& part : parts_) {
        add(index.short_title() + (parts_.size() > 1 ? " " + part : ""),
            [&](const ModelRuns& model) { return Curve(model, last_of(model), part, index.name).best; });
      }
    }
    return table;
  }

  Json values() const {
    Json values = {{"name", data_}, {"ranked_by", index_.name}, {"ranked_on", part_}};
    for (const int64_t i : ranking_) values["ranking"].push_back(models_[i].model);
    for (const ModelRuns& model : models_) {
      Json entry = {{"name", model.model}, {"accuracy", values_of(accuracy_of(model))}};
      for (const std::string& part : parts_) {
        for (const IndexInfo& index : separability_indices()) {
          const Curve curve(model, last_of(model), part, index.name);
          entry[part][index.name] = values_of(curve.best);
          entry[part][index.name]["layer"] = curve.best_layer;
        }
      }
      values["models"].push_back(entry);
    }
    return values;
  }

  std::string verdict() const {
    const Curve best = ranked(ranking_.front());
    std::string text =
        sformat("On {}, {} separates the {} best ({} {:.3f} at {})", data_, models_[ranking_.front()].model, classes(),
                index_.title, best.best.value.get<double>(), best.best_layer);
    if (!beats_chance())
      return sformat("On {}, no model separates the {} clearly better than chance.", data_, classes());
    Strings close;
    for (const int64_t i : std::span(ranking_).subspan(1)) {
      if (ranked(i).best.interval.value_or(Interval()).high >= best.best.interval.value_or(Interval()).low)
        close.push_back(models_[i].model);
    }
    if (!close.empty()) text += sformat(", though its interval overlaps with that of {}", listed(close));
    if (models_.size() > 1 && all_have_accuracy()) {
      const ModelRuns& surest = *std::ranges::max_element(
          models_, {}, [](const ModelRuns& model) { return accuracy_of(model).value.get<double>(); });
      text += sformat("; the most accurate is {} ({})", surest.model, percent(accuracy_of(surest).value));
    }
    return text + ".";
  }

  Highlight highlight() const {
    const Curve best = ranked(ranking_.front());
    return {"Best on " + data_, beats_chance() ? models_[ranking_.front()].model : "none",
            sformat("{} {:.3f} at {}", index_.title, best.best.value.get<double>(), best.best_layer)};
  }

  Section section() const {
    Section section = {
        data_, sformat("The charts are of the {}, averaged over seeds.", classes()), {table(), ranking_table()}};
    const bool trains = std::ranges::any_of(models_, [](const ModelRuns& model) { return last_of(model) > 0; });
    for (const IndexInfo& index : separability_indices()) section.blocks.emplace_back(depth_chart(index));
    for (const IndexInfo& index : trains ? separability_indices() : std::vector<IndexInfo>())
      section.blocks.emplace_back(steps_chart(index));
    for (const IndexInfo& index : all_have_accuracy() ? separability_indices() : std::vector<IndexInfo>())
      section.blocks.emplace_back(accuracy_chart(index));
    return section;
  }

 private:
  Curve ranked(int64_t model) const { return {models_[model], last_of(models_[model]), part_, index_.name}; }
  std::string classes() const { return part_ == "unseen" ? "unseen classes" : "classes"; }
  bool beats_chance() const {
    return std::ranges::any_of(models_[ranking_.front()].runs,
                               [&](const Json& run) { return run["history"].back()[part_]["beats_chance"] == true; });
  }
  bool all_have_accuracy() const {
    return std::ranges::none_of(models_, [](const ModelRuns& model) { return accuracy_of(model).value.is_null(); });
  }

  Table ranking_table() const {
    Table table = {
        .id = sformat("ranking-{}", number_),
        .caption = "Ranges are 95% intervals for one run. A model with more layers has more chances of a high score.",
        .reach = Reach::everywhere,
        .columns = {{"rank", "rank", Style::count},
                    {"model", "model"},
                    {"layer", "best layer"},
                    {index_.name, index_.title, Style::score}}};
    for (const int64_t i : ranking_) {
      const Curve curve = ranked(i);
      table.rows.push_back(
          {{table.rows.size() + 1}, {models_[i].model}, {curve.best_layer}, {curve.best.value, curve.best.interval}});
    }
    return table;
  }

  /// `fill` gives one model's series its points.
  template <class Fill>
  LineChart chart(const IndexInfo& index, const std::string& kind, const std::string& x_title,
                  const std::string& caption, Fill fill) const {
    LineChart chart = {sformat("{}-{}-{}", kind, index.name, number_),
                       sformat("{} {}", index.title, kind == "accuracy" ? "against accuracy" : "over " + kind), caption,
                       x_title};
    for (const ModelRuns& model : models_) fill(model, chart.series.emplace_back(Series{.name = model.model}));
    return chart;
  }

  /// Figure 5 of the paper.
  LineChart depth_chart(const IndexInfo& index) const {
    return chart(index, "depth", "from the first layer (0) to the last (1)", "The large dot is the best layer.",
                 [&](const ModelRuns& model, Series& series) {
                   const Curve curve(model, last_of(model), part_, index.name);
                   const double last = std::max<double>(std::ssize(curve.points) - 1, 1);
                   for (const Cell& point : curve.points)
                     series.add(std::ssize(series.x) / last,
                                {point.value, {}, point.value == curve.best.value ? Mark::best : Mark::none});
                 });
  }

  /// Figure 4.
  LineChart steps_chart(const IndexInfo& index) const {
    return chart(
        index, "training", "step", "Of the best layer at each step.", [&](const ModelRuns& model, Series& series) {
          for (size_t moment = 0; moment <= last_of(model); ++moment)
            series.add(history_of(model)[moment]["step"], {Curve(model, moment, part_, index.name).best.value});
        });
  }

  LineChart accuracy_chart(const IndexInfo& index) const {
    return chart(index, "accuracy", "accuracy on the seen classes",
                 "If accuracy foretold separation, the dots would rise to the right.",
                 [&](const ModelRuns& model, Series& series) {
                   series.add(accuracy_of(model).value,
                              {Curve(model, last_of(model), part_, index.name).best.value, {}, Mark::best});
                 });
  }

  std::string data_;
  const std::vector<ModelRuns>& models_;
  int64_t number_;
  std::string part_;  ///< The classes by which models are ranked.
  Strings parts_ = {"seen", "unseen"};
  IndexInfo index_;
  Indices ranking_;
};

}  // namespace

Result report_study(const std::vector<DataRuns>& study, const Indices& seeds) {
  Result result = {.title = "Which model best separates these classes?",
                   .subject = sformat("{} on {}, with {}", counted(std::ssize(study[0].models), "model"),
                                      counted(std::ssize(study), "data set"), counted(std::ssize(seeds), "seed")),
                   .values = {{"seeds", seeds}}};
  Strings verdicts;
  for (const DataRuns& runs : study) {
    const DataReport report(runs);
    result.values["data"].push_back(report.values());
    result.sections.push_back(report.section());
    result.highlights.push_back(report.highlight());
    result.files["tables.md"] += render_markdown(report.table());
    result.files["tables.tex"] += render_latex(report.table());
    verdicts.push_back(report.verdict());
  }
  result.verdict = joined(verdicts, " ");
  return result;
}

}  // namespace unseen
