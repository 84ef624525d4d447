#include <set>

#include "unseen/commands/command.h"
#include "unseen/commands/finetune_monitor.h"
#include "unseen/commands/finetune_report.h"
#include "unseen/commands/paper_protocol.h"
#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/features/precision_check.h"
#include "unseen/train/trainer.h"

namespace unseen {
namespace {

/// The head's output for each class, if it is a head for exactly these classes.
std::optional<Indices> own_outputs(const Catalog& catalog, const HeadClasses& head) {
  if (head.size() != catalog.classes.size()) return std::nullopt;
  try {
    Indices outputs;
    for (const ClassMatch& match : match_classes(catalog, head)) outputs.push_back(match.output);
    return std::set(outputs.begin(), outputs.end()).size() == head.size() ? std::optional(outputs) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string digest_of(const NativeModel& model) {
  std::string text =
      model.info().recipe.describe() + model.config().dump(-1, ' ', false, ParsedJson::error_handler_t::replace);
  for (const auto& [key, tensor] : model.tensors()) text += sha256(bytes_of(tensor.cpu()));
  return sha256(text);
}

bool asks_for_dropout(const ParsedJson& config) {
  const auto is_positive = [](const ParsedJson& rate) { return rate.is_number() && rate > 0; };
  return std::ranges::any_of(
      Strings{"hidden_dropout_prob", "attention_probs_dropout_prob", "drop_rate", "attention_drop_rate"},
      [&](const std::string& key) {
        return config.contains(key) && std::any_of(config[key].begin(), config[key].end(), is_positive);
      });
}

/// All the options of a run but its inputs.
struct FinetuneOptions {
  HoldOut hold_out;
  TrainOptions training;
  std::string protocol = "default";
  PoolOptions pooling;
  SeparabilityOptions scoring;

  void describe(Fields& fields) {
    hold_out.describe(fields);
    training.describe(fields);
    fields.add("protocol", &protocol, "paper has the quirks behind the tables of Dyballa et al. 2024")
        .one_of({"default", "paper"});
    pooling.describe(fields);
    scoring.describe(fields);
  }
  bool trains() const { return training.steps > 0; }
  bool follows_paper() const { return protocol == "paper"; }
};

class FinetuneCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    options_.describe(fields);
    inputs_.describe(fields);
    fields.at("split").help = "Splits to train on, or 'all'; by default train";
    fields.at("per_class").help = "Train on at most this many images of each class, drawn with the seed";
    fields.at("out").required().help = "Folder for the model and the report; a run that was stopped there resumes";
  }

  void check(const Context& context) const override {
    divide(context);
    const std::unique_ptr<NativeModel> model = context.checkpoint(inputs_).load();
    if (!options_.training.freeze.empty()) model->info().layer(options_.training.freeze, "--freeze");
    pooled_layers(model->info(), options_.pooling);
  }

  Result run(Context& context) const override {
    DividedData data = divide(context);
    const Catalog& seen = (data.train ? data.train : data.seen ? data.seen : data.unseen)->catalog();
    Checkpoint checkpoint = context.checkpoint(inputs_);
    std::unique_ptr<NativeModel> model = context.load(checkpoint);
    if (options_.follows_paper()) {
      checkpoint = {inputs_.model, paper::preprocessing(inputs_.model_options, model->info().recipe.input),
                    context.runtime.progress};
      model = context.load(checkpoint);
    }
    std::optional<Indices> outputs = own_outputs(seen, model->info().classes);
    const bool head_is_new = options_.trains() && !outputs;
    if (head_is_new) {
      model.reset();
      model = context.load(checkpoint, {.classes = seen.classes, .seed = context.runtime.seed});
      outputs = first_indices(std::ssize(seen.classes));
    }
    const FinetuneOptions options = resolved(model->info());
    if (!options.training.freeze.empty()) model->info().layer(options.training.freeze, "--freeze");
    if (options.trains()) {
      data.notes.emplace_back(head_is_new ? "The model has a new head for the seen classes."
                                          : "The model's own head fits the seen classes, and was trained further.");
      if (asks_for_dropout(model->config()))
        data.notes.emplace_back("The config asks for dropout, which was not applied.");
    }

    RunFolder folder(context.out, settings_of(options, *model, data, context));
    FinetuneMonitor monitor = {*model, data, context, folder, {}, head_is_new, options.pooling, options.scoring};
    if (outputs) {
      monitor.outputs.resize(outputs->size());
      for (size_t label = 0; label < outputs->size(); ++label) monitor.outputs[(*outputs)[label]] = seen.classes[label];
    }
    if (options.follows_paper()) {
      monitor.seen_clusters = paper::seen_clusters(options.hold_out.unseen);
      monitor.augmentations = paper::augmentations;
    }
    if (!folder.journal().finished)
      train(*model, data, options, outputs ? gathered(*outputs, seen.labels) : Indices(), monitor, folder);
    return report_finetune(folder, data, inputs_.model, options.training.batch_size);
  }

 private:
  DividedData divide(const Context& context) const {
    return {inputs_, options_.hold_out, options_.trains(), options_.follows_paper(), context};
  }

  /// The options, with what the protocol decides filled in.
  FinetuneOptions resolved(const ModelInfo& model) const {
    FinetuneOptions options = options_;
    if (options.training.augment.empty())
      options.training.augment = options.follows_paper() ? paper::augmentations : Strings{"crop"};
    if (!options.follows_paper()) return options;
    if (options.pooling.pool == "auto") options.pooling.pool = paper::pooling(model).pool;
    options.scoring = paper::scoring(options.scoring);
    return options;
  }

  static Json settings_of(FinetuneOptions options, const NativeModel& model, const DividedData& data,
                          const Context& context) {
    Fields fields;
    options.describe(fields);
    Json settings = fields.values();
    settings.update({{"seed", context.runtime.seed},
                     {"precision", context.pass.precision},
                     {"digest_weights", digest_of(model)},
                     {"digest_images", data.digest()}});
    return settings;
  }

  static void train(NativeModel& model, const DividedData& data, const FinetuneOptions& options, Indices targets,
                    const FinetuneMonitor& monitor, RunFolder& folder) {
    const Context& context = monitor.context;
    // The loss sees only the embedding. Each measurement checks its layers for itself.
    const Extractor embedding = {&model, {{model.info().layers.back(), "auto"}}};
    PrecisionChoice choice;
    std::vector<Stream> streams;
    if (data.train) {
      choice = choose_precision(context.pass.precision, embedding, *data.train, context.runtime);
      streams.emplace_back("train", *data.train, model.info().recipe, options.training.augment, context.pass.strict);
    }
    const auto measure = [&](Journal& journal) {
      monitor(journal);
      if (data.train)
        journal.facts["run"].update(
            {{"precision", ops::name_of(choice.precision)}, {"precision_reason", choice.reason}});
    };
    const std::unique_ptr<Objective> objective = cross_entropy(std::move(targets));
    Trainer{model, *objective, streams, options.training, choice.precision, context.runtime, measure}.run(folder);
  }

  Inputs inputs_;
  FinetuneOptions options_;
};

}  // namespace

CommandInfo finetune_command() {
  Strings files = {"history.csv", "layers.csv", "skipped.csv", "charts/loss.svg", "charts/accuracy.svg"};
  for (const IndexInfo& index : separability_indices())
    files.insert(files.end(), {"charts/steps-" + index.name + ".svg", "charts/layers-" + index.name + ".svg"});
  return {.name = "finetune",
          .summary = "Train on some classes, and watch every layer on the others",
          .example = "unseen finetune facebook/dinov2-small photos/ --unseen rose,tulip --steps 200 --out tuned/",
          .files = files,
          .make = make_command<FinetuneCommand>};
}

}  // namespace unseen
