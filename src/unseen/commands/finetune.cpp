#include <set>

#include "unseen/commands/command.h"
#include "unseen/commands/finetune_monitor.h"
#include "unseen/commands/finetune_report.h"
#include "unseen/commands/paper_protocol.h"

#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"
#include "unseen/data/clouds/wolfmix.h"
#include "unseen/features/precision_check.h"
#include "unseen/train/trainer.h"

namespace unseen {
namespace {

/// The head's output for each class, if it is a head for exactly these classes; else nothing.
Indices own_outputs(const Catalog& catalog, const HeadClasses& head) {
  if (head.size() != catalog.classes.size()) return {};
  try {
    Indices outputs;
    for (const ClassMatch& match : match_classes(catalog, head)) outputs.push_back(match.output);
    return std::set(outputs.begin(), outputs.end()).size() == head.size() ? outputs : Indices();
  } catch (const Error&) {
    return {};
  }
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

/// A run that is ready to start.
struct Job {
  DividedData data;
  std::unique_ptr<NativeModel> model;
  FinetuneOptions options;
  Indices outputs;  ///< The head's output for each seen class; empty if it is not a head for them.
  bool head_is_new = false;

  const Catalog& seen_catalog() const {
    return (data.train ? *data.train : data.seen ? *data.seen : *data.unseen).catalog();
  }
};

Json settings_of(const Job& job, const Context& context) {
  FinetuneOptions options = job.options;
  Json settings = fields_of(options).values();
  settings.update({{"seed", context.runtime.seed},
                   {"precision", context.pass.precision},
                   {"digest_weights", job.model->digest(context.runtime)},
                   {"digest_images", job.data.digest()}});
  return settings;
}

void train(const Job& job, RunFolder& folder, const Context& context) {
  const FinetuneOptions& options = job.options;
  const ModelInfo& info = job.model->info();
  const Catalog& seen = job.seen_catalog();
  FinetuneMonitor monitor = {*job.model,      job.data,        context,        folder, Strings(job.outputs.size()),
                             job.head_is_new, options.pooling, options.scoring};
  for (size_t label = 0; label < job.outputs.size(); ++label) monitor.outputs[job.outputs[label]] = seen.classes[label];
  if (options.follows_paper()) {
    monitor.seen_clusters = paper::seen_clusters(options.hold_out.unseen);
    monitor.augmentations = paper::augmentations;
  }
  PrecisionChoice choice;
  // Sampling a mesh takes longer than training on it.
  const SharedData shown = options.trains() && seen.holds_clouds ? held(job.data.train, info.recipe) : job.data.train;
  std::vector<Stream> streams;
  if (options.trains()) {
    // The loss sees only the embedding. Each measurement checks its layers for itself.
    choice = choose_precision(context.pass.precision, {job.model.get(), {{info.layers.back(), "auto"}}},
                              *job.data.train, context.runtime);
    streams.emplace_back("train", *shown, info.recipe, options.training.augment, context.pass.strict);
  }
  const auto measure = [&](Journal& journal) {
    monitor(journal);
    if (options.trains())
      journal.facts["run"].update({{"precision", choice.arithmetic.name()},
                                   {"precision_reason", choice.reason},
                                   {"augmentation", joined(options.training.augment, ", ")}});
  };
  const Indices targets = options.trains() ? gathered(job.outputs, seen.labels) : Indices();
  const std::unique_ptr<Objective> objective =
      seen.holds_clouds ? cloud_entropy(targets, mixes_clouds(options.training.augment)) : cross_entropy(targets);
  Trainer{*job.model, *objective, streams, options.training, choice.arithmetic.precision, context.runtime, measure}.run(
      folder);
}

class FinetuneCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    options_.describe(fields);
    inputs_.describe(fields);
    fields.at("split").help = "Splits to train on, or 'all'; by default train";
    fields.at("per_class").help = "Train on at most this many images of each class, drawn with the seed";
    fields.at("out").required().help = "Folder for the model and the report; runs that were stopped there resume";
  }

  void check(const Context& context) const override {
    const Job job = prepare(context);
    if (context.runtime.ranks.leads() && fs::exists(context.out))
      const RunFolder folder(context.out, settings_of(job, context));
  }

  Result run(Context& context) const override {
    const Job job = prepare(context);
    RunFolder folder(context.out, settings_of(job, context), context.runtime.ranks);
    if (!folder.journal().finished) train(job, folder, context);
    return report_finetune(folder, job.data, inputs_.model, job.options.training.batch_size);
  }

 private:
  Job prepare(const Context& context) const {
    options_.training.validate(context.pass.precision);
    Job job = {{inputs_, options_.hold_out, options_.trains(), options_.follows_paper(), context}};
    Checkpoint checkpoint = context.checkpoint(inputs_);
    const Catalog& seen = job.seen_catalog();
    const Surgery intact = {.named_classes = options_.trains() ? Strings() : seen.classes};
    const bool is_from_scratch = checkpoint.is_untrained() && options_.trains();
    if (is_from_scratch && !options_.training.freeze.empty())
      throw Error("--freeze", "the layers have not been trained, and would stay random", "leave it out");
    if (options_.follows_paper() && seen.holds_clouds)
      throw Error("--protocol paper", "it is for pictures", "leave it out");
    if (!is_from_scratch) job.model = context.load(checkpoint, intact);
    if (options_.follows_paper()) {
      checkpoint = context.checkpoint(
          {.model = inputs_.model,
           .model_options = paper::preprocessing(inputs_.model_options, job.model->info().recipe.input)});
      job.model = context.load(checkpoint, intact);
    }
    if (!is_from_scratch) job.outputs = own_outputs(seen, job.model->info().classes);
    job.head_is_new = options_.trains() && job.outputs.empty();
    if (job.head_is_new) {
      job.model.reset();
      job.model = context.load(checkpoint, {.classes = seen.classes, .seed = context.runtime.seed});
      job.outputs = first_indices(std::ssize(seen.classes));
    }
    const ModelInfo& info = job.model->info();
    job.options = resolved(info, is_from_scratch);
    pooled_layers(info, job.options.pooling);  // Each of these fails now rather than after the folder is made.
    require_trainable(job.options.training, info, seen, /*may_mix=*/true);
    if (!options_.trains()) return job;
    require_every_class(*job.data.train, info.recipe, context);
    if (!job.head_is_new)
      job.data.notes.emplace_back("The model's own head fits the seen classes, and was trained further.");
    if (asks_for_dropout(job.model->config()))
      job.data.notes.emplace_back("The config asks for dropout, which was not applied.");
    return job;
  }

  /// The options, with what the protocol decides filled in.
  FinetuneOptions resolved(const ModelInfo& model, bool is_from_scratch) const {
    FinetuneOptions options = options_;
    options.training.lr = options.training.highest_rate() * (is_from_scratch && options.training.lr == 0 ? 10 : 1);
    if (options.training.augment.empty())
      options.training.augment = options.follows_paper() ? paper::augmentations : usual_augmentations(model.recipe);
    if (!options.follows_paper()) return options;
    if (options.pooling.pool == "auto") options.pooling.pool = paper::pooling(model).pool;
    options.scoring = paper::scoring(options.scoring);
    return options;
  }

  Inputs inputs_;
  FinetuneOptions options_;
};

}  // namespace

CommandInfo finetune_command() {
  Strings files = {"history.csv", "layers.csv", "samples.csv", "skipped.csv", "charts/loss.svg", "charts/accuracy.svg"};
  for (const IndexInfo& index : separability_indices())
    files.insert(files.end(), {"charts/steps-" + index.name + ".svg", "charts/layers-" + index.name + ".svg"});
  return {.name = "finetune",
          .summary = "Train on some classes, and watch every layer on the others",
          .example = "unseen finetune facebook/dinov2-small photos/ --unseen rose,tulip --steps 200 --out tuned/",
          .files = files,
          .make = make_command<FinetuneCommand>};
}

}  // namespace unseen
