#include "unseen/commands/adapt/report.h"
#include "unseen/commands/command.h"
#include "unseen/commands/divided_data.h"
#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"
#include "unseen/train/objectives/adaptation.h"

namespace unseen {

void adapt::AdaptOptions::describe(Fields& fields) {
  Strings names;
  for (const Method& method : adapt::methods()) names.push_back(method.name);
  inputs.describe_model(fields).required();
  fields.add("source", &source, "Labelled images to train on").shown_as("DATA");
  fields.add("target", &target, "Images to adapt to; their labels, if any, serve only the final score")
      .shown_as("DATA");
  fields.add("domains", &domains, "In place of --source and --target, a folder of <domain>/<class>/<image>")
      .shown_as("DIR");
  fields.add("pairs", &pairs, "Which of --domains to adapt, such as photo:sketch; by default every pair");
  fields.add("method", &methods, "Each is shown beside source-only; by default ssl").one_of(names);
  fields.add("seeds", &seeds, "Runs of each method, from --seed upwards").between(1, 100);
  fields.add("strength", &strength, "Multiplies the weight of the method's terms in the loss").between(0, 1000);
  training.describe(fields);
  inputs.data_options.describe(fields);
  inputs.model_options.describe(fields);
  fields.at("steps").between(1, fields.at("steps").most).help = "Updates of the weights in each run";
  fields.at("batch_size").help = "Images of each domain in each update";
  fields.at("every").help = "Steps between saves";
  fields.at("augment").one_of(picture_augmentations).help = "Random changes to training images; by default crop";
  fields.at("split").help = "Splits of the source to train on, or 'all'; by default train";
  fields.at("per_class").help = "Train on at most this many source images of each class, drawn with the seed";
  fields.at("out").help = "Folder for the models and the report; runs that were stopped there resume";
}

namespace {

class AdaptCommand final : public Command {
 public:
  void describe(Fields& fields) override { options_.describe(fields); }

  Result run(Context& context) const override {
    const adapt::AdaptOptions options = resolved(context);
    std::vector<adapt::Pair> pairs = adapt::open_pairs(options, context);
    const Checkpoint checkpoint = context.checkpoint(options.inputs);
    if (checkpoint.recipe().takes_clouds())
      throw Error(options.inputs.model, "only models of pictures are adapted", "use `unseen finetune`");
    const std::unique_ptr<NativeModel> model =
        context.load(checkpoint, {.classes = pairs.front().source.data->catalog().classes});
    for (const adapt::Pair& pair : pairs) {
      for (const adapt::Images* images : {&pair.source, &pair.unlabelled})
        require_trainable(options.training, model->info(), images->data->catalog());
    }

    Result result = {.title = "Does adapting to the target help there?"};
    adapt::examine(pairs, *model, context, result);
    adapt::report(pairs, adapt::run_all(options, pairs, checkpoint, *model, context), context.runtime.seed, result);
    result.subject =
        sformat("{}, {}: {} of {}", short_path(options.inputs.model),
                pairs.size() == 1 ? "from " + pairs.front().name() : counted(std::ssize(pairs), "pair") + " of domains",
                counted(options.seeds, "seed"), counted(options.training.steps, "step"));
    result.drop_repeated_notes();
    return result;
  }

 private:
  adapt::AdaptOptions resolved(const Context& context) const {
    adapt::AdaptOptions options = options_;
    const bool has_both = !options.source.empty() && !options.target.empty() && options.pairs.empty();
    if (options.domains.empty() ? !has_both : !(options.source + options.target).empty()) {
      throw Error("", "it is not clear what to adapt to what",
                  "give --source DATA and --target DATA; or --domains DIR, with or without --pairs");
    }
    if (!options.inputs.model_options.labels.empty())
      throw Error("--labels", "the model gets a new head, for the source's classes",
                  "leave it out; --class-map renames those");
    options.training.validate(context.pass.precision);
    options.training.lr = options.training.highest_rate();
    options.training.own_rate = 10;
    if (options.training.augment.empty()) options.training.augment = {"crop"};
    options.methods = options.methods.empty() ? Strings{"ssl"} : distinct(options.methods);
    return options;
  }

  adapt::AdaptOptions options_;
};

}  // namespace

CommandInfo adapt_command() {
  return {.name = "adapt",
          .summary = "Adapt a model to images that have no labels, and see whether it helped",
          .example = "unseen adapt microsoft/resnet-50 --source photos/ --target sketches/ --steps 200 --out adapted/",
          .files = {"methods.csv", "pairs.csv", "runs.csv", "predictions.csv", "skipped.csv", "charts/loss.svg"},
          .make = make_command<AdaptCommand>};
}

}  // namespace unseen
