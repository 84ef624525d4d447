#include "unseen/commands/command.h"
#include "unseen/commands/multimodal/report.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

using namespace multimodal;

class MultimodalCommand final : public Command {
 public:
  void describe(Fields& fields) override { options_.describe(fields); }

  Result run(Context& context) const override {
    MultimodalOptions options = options_.resolved(context.pass.precision);
    if (!options.scores() && context.out.empty())
      throw Error("--protocol pretrain", "its encoders would be saved nowhere", "give --out DIR");
    const Plan plan(options, context.runtime);
    const std::vector<Checkpoint> encoders = open_encoders(options, context);
    if (TrainOptions& training = options.training; training.lr == 0)
      training.lr = training.optimizer != "adamw" ? 0.03 : encoders.front().is_untrained() ? 4e-3 : 1e-3;
    Result result = {.title = options.scores() && !options.transfers()
                                  ? "Does what was learned in one modality work in another?"
                              : options.scores() ? "Does pre-training across modalities help?"
                                                 : "Encoders that were pre-trained across modalities",
                     .notes = plan.frames.notes};
    result.subject = sformat("{} on {}, {}: {} for training", short_path(options.encoder), short_path(options.data),
                             options.protocol, counted(std::ssize(plan.train()), "frame"));
    if (options.scores())
      result.subject += sformat(", {} of them labelled, and {} for testing", with_commas(std::ssize(plan.labelled)),
                                with_commas(std::ssize(plan.test)));
    result.values = {
        {"protocol", options.protocol},
        {"objective", options.objectives.back()},
        {"miou", nullptr},
        {"macc", nullptr},
        {"aacc", nullptr},
        {"frames",
         {{"labelled", plan.labelled.size()}, {"unlabelled", plan.unlabelled.size()}, {"test", plan.test.size()}}}};
    const std::vector<Outcome> outcomes = run_all(options, plan, encoders, context, result);
    if (options.scores()) report_scores(options, plan, outcomes, result);
    report_training(outcomes, result);
    Strings folders;
    for (const Json& folder : result.values["encoders"]) folders.push_back(folder);
    if (!folders.empty()) {
      result.verdict += sformat("{}The {}{} of {} in {}.", result.verdict.empty() ? "" : " ",
                                options.transfers() && options.objectives.back() != "none" ? "pre-trained " : "",
                                folders.size() > 1 ? "encoders" : "encoder",
                                options.objectives.back() + (folders.size() > 1 ? " are" : " is"), listed(folders));
    }
    return result;
  }

 private:
  MultimodalOptions options_;
};

}  // namespace

CommandInfo multimodal_command() {
  return {.name = "multimodal",
          .summary = "Pre-train on RGB, depth and keypoints together, and see whether labels for one serve another",
          .example = "unseen multimodal synthetic --protocol rgb-to-depth --out figures/",
          .files = {"objectives.csv", "parts.csv", "history.csv", "charts/loss.svg", "charts/matching.svg"},
          .make = make_command<MultimodalCommand>};
}

}  // namespace unseen
