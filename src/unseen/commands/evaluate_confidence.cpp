#include "unseen/commands/evaluate_report.h"
#include "unseen/core/format.h"
#include "unseen/metrics/confidence.h"

namespace unseen {
namespace {

void add_calibration(const Reliability& reliability, Result& result) {
  result.values["calibration"] = {{"error", reliability.error},
                                  {"chance_error", reliability.chance_error},
                                  {"confidence", reliability.confidence},
                                  {"excess", reliability.excess.value},
                                  {"excess_interval", reliability.excess.interval}};
  Table table = {.id = "calibration",
                 .columns = {{"confidence", "mean confidence", Style::percent},
                             {"samples", "images", Style::count},
                             {"accuracy", "accuracy", Style::percent}}};
  LineChart chart = {"calibration", "Accuracy at each confidence",
                     "Below the diagonal the model is too sure, and above it too modest.", "confidence"};
  chart.series = {{"measured"}, {"calibrated"}};
  for (const auto& [rows, confidence, rate] : reliability.bins) {
    table.rows.push_back({{confidence}, {rows}, {rate.value, rate.interval}});
    chart.series[0].add(confidence, {rate.value, rate.interval});
  }
  for (const double end : {0.0, 1.0}) chart.series[1].add(end, {end});
  result.sections.push_back(
      {"Can its confidence be trusted?",
       sformat("On average, confidence and accuracy differ by {:.1f} points (the expected calibration error). Chance "
               "alone would give up to {:.1f} on this many images.",
               100 * reliability.error, 100 * reliability.chance_error),
       {table, chart}});
}

}  // namespace

void add_confidence(const Evaluation& evaluation, const Catalog& catalog, const SharedData& data,
                    const Runtime& runtime, Result& result) {
  add_calibration({evaluation.predictions, labels_of(catalog), runtime.seed}, result);

  const Indices suspects = suspected_labels(evaluation.predictions);
  Table table = {
      .id = "suspects", .reach = Reach::nowhere, .columns = {{"path"}, {"class"}, {"predicted_name"}, {"confidence"}}};
  Json& values = result.values["suspects"] = Json::array();
  for (const int64_t row : suspects) {
    const Prediction& prediction = evaluation.predictions[row];
    table.rows.push_back({{catalog.names[row]},
                          {catalog.classes[catalog.labels[row]]},
                          {short_name(evaluation.head, prediction.output)},
                          {prediction.confidence}});
    values.push_back(table.record(table.rows.back()));
  }
  if (suspects.empty()) return;
  result.sections.push_back({"Labels to check",
                             "The model contradicts these labels at odds of over 100 to 1. Either may be wrong.",
                             {table}});
  result.sections.back().later = [=] {
    return std::vector<Block>{gallery_of(evaluation, suspects, catalog, *data, runtime)};
  };
}

}  // namespace unseen
