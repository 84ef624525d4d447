#include <set>

#include "unseen/commands/command.h"
#include "unseen/commands/evaluate_report.h"
#include "unseen/commands/shift/judge.h"
#include "unseen/commands/shift/probe_data.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

Json values_of(const Rate& rate) { return {{"accuracy", rate.value}, {"interval", rate.interval}}; }

void add_accuracies(const Evaluation& evaluation, const Catalog& catalog, const at::Tensor& logits, Result& result) {
  const Labels labels(evaluation.truth, catalog.groups);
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
    const Evaluation narrowed = {.predictions = predict(logits, evaluation.truth, {present.begin(), present.end()})};
    const Rate subset = accuracy(narrowed.right(), labels);
    result.values["subset"] = add(sformat("top-1 among the {} present", labels.class_count), subset);
    result.verdict += sformat(" when all {} compete, and {} among the {} present", counted(outputs, "output"),
                              percent(subset.value), counted(labels.class_count, "class"));
  }
  result.verdict += '.';
  result.sections.push_back({.blocks = {table}});
}

/// A classifier's logits for some images, and its output for each of their classes.
struct Answers {
  SharedData data;
  Features features;
  Evaluation evaluation;
};

Answers of_head(const Inputs& inputs, const Model& model, const SharedData& data, const Context& context) {
  const HeadClasses& head = model.info().classes;
  if (head.empty()) {
    throw Error(inputs.model, model.info().why_no_head + ", so it makes no predictions",
                "use a classifier; or fit one to its features, with --head probe");
  }
  match_classes(data->catalog(), head);  // Fails now rather than after the pass.
  Answers answers = {data, context.features(model, *data, {.logits = true, .settle_close_calls = true})};
  answers.evaluation = {head, match_classes(answers.features.catalog, head)};
  return answers;
}

/// Opens the model if it is null.
Answers of_probe(const Inputs& inputs, std::shared_ptr<Model> model, const std::string& train, const Context& context) {
  const shift::ProbeData data(inputs, train, context);
  data.test->catalog().require_labels();
  if (!model) model = context.model(inputs, *data.test);
  const Pass pass(*model, *data.test, {{{model->info().layers.back(), "auto"}}}, context.pass, context.runtime);
  const Features fitted = pass.run(*data.train);
  const shift::Judge judge(fitted);

  Answers answers = {data.test, pass.run(*data.test)};
  answers.evaluation.head = head_classes(fitted.catalog.classes);
  Catalog& catalog = answers.features.catalog;
  for (const int64_t output : judge.classes_of(catalog)) {
    if (output == no_label) {
      throw Error(data.train->catalog().source,
                  sformat("it has no training image of '{}'", catalog.classes[answers.evaluation.matches.size()]),
                  "add some, or leave the class out with --classes");
    }
    answers.evaluation.matches.push_back({output, "name"});
  }
  answers.features.logits = judge.scores(answers.features);
  catalog.notes.push_back(sformat("The classifier is a linear probe on {}, fitted to {} that are not tested on.",
                                  judge.reads(), counted(fitted.catalog.size(), "image")));
  if (!fitted.catalog.skipped.empty()) catalog.notes.push_back("To fit the probe: " + skipped_note(fitted.catalog));
  return answers;
}

class EvaluateCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("head", &head_, "What classifies; auto is a probe if the model has no head for these classes")
        .one_of({"auto", "model", "probe"});
    fields.add("train", &train_, "Images to fit a probe to; by default DATA's training split, or half of it")
        .shown_as("DATA");
    inputs_.describe(fields);
  }

  Result run(Context& context) const override {
    Answers answers = ask(context);
    const auto& [data, features, _] = answers;
    Evaluation& evaluation = answers.evaluation;
    for (const int64_t label : features.catalog.labels) evaluation.truth.push_back(evaluation.matches[label].output);
    evaluation.predictions = predict(features.logits, evaluation.truth, first_indices(std::ssize(evaluation.head)));

    Result result = describe_features(features);
    result.title = "How accurate is the model on these images?";
    add_accuracies(evaluation, features.catalog, features.logits, result);
    for (size_t row = 0; const double right : evaluation.right())
      result.answers[""][features.catalog.names[row++]] = right;
    const int64_t ties = std::ranges::count(evaluation.predictions, true, &Prediction::tied);
    result.values["ties"] = ties;
    if (ties > 0)
      result.notes.push_back(
          sformat("The largest logits were equal for {}; the lowest output won.", counted(ties, "image")));
    add_breakdown(evaluation, features.catalog, data, context.runtime, result);
    add_confidence(evaluation, features.catalog, data, context.runtime, result);
    result.sections.push_back(skipped_section(features.catalog));
    return result;
  }

 private:
  Answers ask(const Context& context) const {
    if (head_ == "probe" || !train_.empty()) return of_probe(inputs_, nullptr, train_, context);
    const SharedData data = context.dataset(inputs_);
    data->catalog().require_labels();
    const auto model = context.model(inputs_, *data);
    return head_ == "model" || shift::why_no_head(model->info(), data->catalog()).empty()
               ? of_head(inputs_, *model, data, context)
               : of_probe(inputs_, model, train_, context);
  }

  Inputs inputs_;
  std::string head_ = "model";
  std::string train_;
};

}  // namespace

CommandInfo evaluate_command() {
  return {.name = "evaluate",
          .summary = "Measure a classifier's accuracy, class by class",
          .example = "unseen evaluate microsoft/resnet-50 imagenet/val --out accuracy/",
          .files = {"classes.csv", "confusion.csv", "predictions.csv", "skipped.csv", "charts/confusion.svg",
                    "calibration.csv", "suspects.csv", "charts/calibration.svg"},
          .make = make_command<EvaluateCommand>};
}

}  // namespace unseen
