#include <set>

#include "unseen/commands/command.h"
#include "unseen/commands/evaluate_report.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

Json values_of(const Rate& rate) { return {{"accuracy", rate.value}, {"interval", rate.interval}}; }

void add_accuracies(const Evaluation& evaluation, const Features& features, Result& result) {
  const Labels labels(evaluation.truth, features.catalog.groups);
  const int64_t outputs = std::ssize(evaluation.head);
  Table table = {.reach = Reach::terminal,
                 .columns = {{"", "measure"}, {"", "accuracy (95% interval)", Style::percent}}};
  const auto add = [&](const std::string& title, const Rate& rate) {
    table.rows.push_back({{title}, {rate.value, rate.interval}});
    result.highlights.push_back({title, percent(rate.value), "95% interval " + rate.range()});
    return values_of(rate);
  };

  const Rate top1 = accuracy(evaluation.right(), labels);
  result.values.update(add("top-1", top1));
  result.values["top5"] = outputs > 5 ? add("top-5", accuracy(evaluation.right(5), labels)) : Json();
  result.values["balanced"] = add("class-balanced", balanced_accuracy(evaluation.right(), labels));
  result.verdict = sformat("Top-1 accuracy is {} (95% interval {}) on {}", percent(top1.value), top1.range(),
                           counted(labels.size(), "image"));
  result.values.update({{"outputs", outputs}, {"subset", nullptr}});
  if (labels.class_count > 1 && labels.class_count < outputs) {
    const std::set<int64_t> present(evaluation.truth.begin(), evaluation.truth.end());
    const Evaluation narrowed = {.predictions =
                                     predict(features.logits, evaluation.truth, {present.begin(), present.end()})};
    const Rate subset = accuracy(narrowed.right(), labels);
    result.values["subset"] = add(sformat("top-1 among the {} present", labels.class_count), subset);
    result.verdict += sformat(" when all {} compete, and {} among the {} present", counted(outputs, "output"),
                              percent(subset.value), counted(labels.class_count, "class"));
  }
  result.verdict += '.';
  result.sections.push_back({.blocks = {table}});
}

class EvaluateCommand final : public Command {
 public:
  void describe(Fields& fields) override { inputs_.describe(fields); }

  Result run(Context& context) const override {
    const auto data = context.dataset(inputs_);
    data->catalog().require_labels();
    const auto model = context.model(inputs_, *data);
    const HeadClasses& head = model->info().classes;
    if (head.empty()) {
      throw Error(inputs_.model, model->info().why_no_head + ", so it makes no predictions",
                  "use a classifier, or run `unseen layers`, whose probe measures accuracy without a head");
    }
    match_classes(data->catalog(), head);  // Fails now rather than after the pass.
    const Features features = context.features(*model, *data, {.logits = true, .settle_close_calls = true});

    Evaluation evaluation = {head, match_classes(features.catalog, head)};
    for (const int64_t label : features.catalog.labels) evaluation.truth.push_back(evaluation.matches[label].output);
    evaluation.predictions = predict(features.logits, evaluation.truth, first_indices(std::ssize(head)));

    Result result = describe_features(features);
    result.title = "How accurate is the model on these images?";
    add_accuracies(evaluation, features, result);
    const int64_t ties = std::ranges::count(evaluation.predictions, true, &Prediction::tied);
    result.values["ties"] = ties;
    if (ties > 0)
      result.notes.push_back(
          sformat("The largest logits were equal for {}; the lowest output won.", counted(ties, "image")));
    add_breakdown(evaluation, features.catalog, data, context.runtime, result);
    result.sections.push_back(skipped_section(features.catalog));
    return result;
  }

 private:
  Inputs inputs_;
};

}  // namespace

CommandInfo evaluate_command() {
  return {.name = "evaluate",
          .summary = "Measure a classifier's accuracy, class by class",
          .example = "unseen evaluate microsoft/resnet-50 imagenet/val --out accuracy/",
          .files = {"classes.csv", "confusion.csv", "predictions.csv", "skipped.csv", "charts/confusion.svg"},
          .make = make_command<EvaluateCommand>};
}

}  // namespace unseen
