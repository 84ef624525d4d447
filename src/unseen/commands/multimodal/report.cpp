#include "unseen/commands/multimodal/report.h"

#include "unseen/commands/run_scores.h"
#include "unseen/core/format.h"
#include "unseen/data/depth.h"
#include "unseen/metrics/segmentation.h"
#include "unseen/train/objectives/multimodal/objective.h"

namespace unseen::multimodal {
namespace {

/// One objective on one image, over seeds.
struct Scores {
  explicit Scores(const std::vector<at::Tensor>& confusions) : runs(confusions.begin(), confusions.end()) {}

  template <class Figure>
  std::vector<double> by_seed(Figure figure) const {
    std::vector<double> values;
    std::ranges::transform(runs, std::back_inserter(values), figure);
    return values;
  }

  template <class Figure>
  Cell cell(Figure figure) const {
    return over_seeds(by_seed(figure));
  }

  std::vector<Cell> cells() const {
    return {cell(&Segmentation::mean_iou), cell(&Segmentation::mean_accuracy), cell(&Segmentation::pixel_accuracy)};
  }

  Json values() const {
    const std::vector<Cell> all = cells();
    return {{"miou", all[0].value},
            {"macc", all[1].value},
            {"aacc", all[2].value},
            {"runs", by_seed(&Segmentation::mean_iou)}};
  }

  std::vector<Segmentation> runs;
};

/// The confusion of always answering with the commonest part.
at::Tensor constant_answer(const at::Tensor& confusion, int64_t& part) {
  part = confusion.sum(1).argmax().item<int64_t>();
  at::Tensor constant = confusion.new_zeros(confusion.sizes());
  constant.select(1, part).copy_(confusion.sum(1));
  return constant;
}

Table part_table(const Plan& plan, const std::vector<Outcome>& outcomes, Result& result) {
  Table table = {.id = "parts",
                 .caption = "The IoU of each part.",
                 .columns = {{"part", "part"}, {"pixels", "test pixels", Style::count}}};
  const Indices pixels = to_vector<int64_t>(outcomes.front().confusions[plan.tested].front().sum(1));
  Strings absent;
  for (size_t part = 0; part < pixels.size(); ++part) {
    table.rows.push_back({{plan.frames.parts[part]}, {pixels[part]}});
    if (pixels[part] == 0) absent.push_back(plan.frames.parts[part]);
  }
  for (const Outcome& outcome : outcomes) {
    table.columns.push_back({outcome.objective, outcome.objective, Style::percent});
    const Scores scores(outcome.confusions[plan.tested]);
    for (size_t part = 0; part < pixels.size(); ++part)
      table.rows[part].push_back(scores.cell([&](const Segmentation& run) { return run.iou[part]; }));
  }
  result.values["absent_parts"] = absent;
  for (const std::vector<Cell>& row : table.rows) result.values["parts"].push_back(table.record(row));
  if (!absent.empty())
    result.notes.push_back(sformat("In no test mask, and so left out of mIoU and mAcc: {}.", listed(absent)));
  return table;
}

/// The first part is black, and ignored pixels are white. The hues of the others are a golden angle apart.
at::Tensor coloured(const at::Tensor& parts) {
  const at::Tensor numbers = parts.to(at::kFloat);
  const at::Tensor hues = (numbers * 2.39996 + to_tensor<float>({0, 2.0944, 4.1888})).cos();
  return (hues * 100 + 110 + (numbers % 2) * 45)
      .mul_(numbers.sign())
      .masked_fill_(numbers == ignored, 255)
      .to(at::kByte);
}

/// A row of pictures for each frame.
std::vector<Block> masks(const Plan& plan, const std::vector<Outcome>& outcomes) {
  constexpr int64_t side = 192;
  std::vector<Block> rows;
  for (size_t i = 0; const int64_t row : shown_rows(plan)) {
    Gallery gallery;
    const Frame frame = plan.read(row, Kinds().set());
    const auto add = [&](const at::Tensor& picture, const std::string& title, Filter filter = Filter::nearest) {
      const int64_t longer = std::max(picture.size(0), picture.size(1));
      const Size size = {std::max<int64_t>(side * picture.size(0) / longer, 1),
                         std::max<int64_t>(side * picture.size(1) / longer, 1)};
      gallery.items.push_back({resize(picture, size, filter), title, {plan.frames.entries[row].name}});
    };
    for (const Kind image : images) {
      if (!frame[image].defined()) continue;
      add(image == rgb ? frame[rgb] : depth_picture(depth_inputs(frame[depth].unsqueeze(0))[0]),
          sformat("{}{}", kind_names[image], image == plan.tested ? ", as given" : ""), Filter::bilinear);
    }
    add(coloured(frame[mask]), "true parts");
    for (const Outcome& outcome : outcomes) add(coloured(outcome.predictions[i]), outcome.objective);
    rows.emplace_back(std::move(gallery));
    ++i;
  }
  return rows;
}

std::string setting_of(const MultimodalOptions& options, const Plan& plan) {
  const char* tested = kind_names[plan.tested];
  if (options.transfers())
    return sformat("Fine-tuned on {} of {}", counted(std::ssize(plan.labelled), "labelled frame"), tested);
  if (options.protocol.starts_with("only")) return sformat("Trained on both images and given only {}", tested);
  return sformat("With labels for {} alone and tested on {}", kind_names[other_image(plan.tested)], tested);
}

}  // namespace

void report_scores(const MultimodalOptions& options, const Plan& plan, const std::vector<Outcome>& outcomes,
                   Result& result) {
  const Kind other = other_image(plan.tested);
  Table table = {.id = "objectives",
                 .caption = options.seeds > 1 ? "Mean and deviation over seeds." : "",
                 .reach = Reach::everywhere,
                 .columns = {{"objective", "objective"},
                             {"miou", "mIoU", Style::percent},
                             {"macc", "mAcc", Style::percent},
                             {"aacc", "aAcc", Style::percent}}};
  const bool has_other = !outcomes.front().confusions[other].empty();
  if (has_other) table.columns.push_back({"other_miou", sformat("mIoU on {}", kind_names[other]), Style::percent});
  const auto row_of = [](const std::string& name, const Scores& scores) {
    std::vector<Cell> row = scores.cells();
    row.insert(row.begin(), {name});
    return row;
  };
  result.values.update(Scores(outcomes.back().confusions[plan.tested]).values());
  Strings baselines;
  for (const Outcome& outcome : outcomes) {
    const Scores scores(outcome.confusions[plan.tested]);
    std::vector<Cell>& row = table.rows.emplace_back(row_of(outcome.objective, scores));
    Json values = {{"name", outcome.objective}};
    values.update(scores.values());
    values["other_image"] = has_other ? Scores(outcome.confusions[other]).values() : Json();
    if (has_other) row.push_back(Scores(outcome.confusions[other]).cells().front());
    result.values["objectives"].push_back(values);
    result.highlights.push_back(
        {outcome.objective, show(row[1].value, Style::percent), sformat("mIoU on {}", kind_names[plan.tested])});
    if (&outcome != &outcomes.back())
      baselines.push_back(sformat("{} for {}", result.highlights.back().value, outcome.objective));
  }
  int64_t commonest = 0;
  const Scores floor({constant_answer(outcomes.front().confusions[plan.tested].front(), commonest)});
  table.baseline = row_of("all " + plan.frames.parts[commonest], floor);
  table.baseline.resize(table.columns.size());
  result.values["floor"] = floor.values();
  result.verdict = sformat("{}, {} reaches an mIoU of {}{}. Calling every pixel {} gives {}.",
                           setting_of(options, plan), outcomes.back().objective, result.highlights.back().value,
                           baselines.empty() ? "" : ", against " + listed(baselines), plan.frames.parts[commonest],
                           percent(floor.runs[0].mean_iou));
  result.sections.push_back({sformat("Parsing {}", kind_names[plan.tested]), "", {table}});
  result.sections.push_back(
      {"Predicted masks", "Of the first seed, on test frames at even intervals.", masks(plan, outcomes)});
  result.sections.push_back({"Each part", "", {part_table(plan, outcomes, result)}});
}

void report_training(const std::vector<Outcome>& outcomes, Result& result) {
  Table table = {.id = "history",
                 .reach = Reach::nowhere,
                 .columns = {{"objective"},
                             {"stage"},
                             {"step", "", Style::count},
                             {"term"},
                             {"loss", "", Style::real},
                             {"accuracy", "", Style::percent}}};
  const std::string caption = sformat("Of {}, with the first seed, through its stages.", outcomes.back().objective);
  LineChart losses = {"loss", "The terms of the loss", caption, "step"};
  LineChart matches = {"matching", "How often the best match was right", caption, "step"};
  for (const Outcome& outcome : outcomes) {
    for (const char* term : term_names) {
      Series loss = {term};
      Series accuracy = {term};
      for (int64_t before = 0; const auto& [stage, journal] : outcome.stages) {
        for (const Json& entry : journal.history) {
          if (!entry.at("terms").contains(term)) continue;
          const Json& means = entry.at("terms").at(term);
          table.rows.push_back(
              {{outcome.objective}, {stage}, {entry.at("step")}, {term}, {means.at("loss")}, {means.at("accuracy")}});
          loss.add(before + entry.at("step").get<double>(), {means.at("loss")});
          accuracy.add(loss.x.back(), {means.at("accuracy")});
        }
        before += journal.step();
      }
      if (&outcome != &outcomes.back() || loss.x.empty()) continue;
      losses.series.push_back(loss);
      matches.series.push_back(accuracy);
    }
    for (const auto& [stage, journal] : outcome.stages)
      result.values["seconds_per_step"][stage] = journal.seconds_per_step();
  }
  for (const std::vector<Cell>& row : table.rows) result.values["history"].push_back(table.record(row));
  result.sections.push_back({"Training", "", {losses, matches, table}});
}

}  // namespace unseen::multimodal
