#include "unseen/commands/command.h"
#include "unseen/commands/replicate/analysis.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

class ReplicateCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("old", &inputs_.data, "Accuracies or predictions on the original test set; with --models, that set")
        .positional()
        .required()
        .shown_as("DATA");
    fields.add("new", &new_, "The same for the new test set").positional().required().shown_as("DATA");
    fields.add("on", &on_, "The columns that name a model in both tables; by default 'model'");
    fields.add("column", &columns_, "The column of accuracies, or one for each table; by default 'accuracy' or 'top1'");
    fields.add("unit", &unit_, "Of the accuracies").one_of({"auto", "percent", "fraction", "count"});
    fields.add("images", &images_, "The sizes of the test sets, for intervals").shown_as("N,N");
    fields.add("third", &third_, "A table for a fresh sample of the original distribution, which splits the gap")
        .shown_as("FILE");
    analysis_.describe(fields);
    fields.add("models", &models_, "Classifiers to run on OLD and NEW").shown_as("MODEL,...");
    inputs_.data_options.describe(fields);
    inputs_.model_options.describe(fields);
  }

  Result run(Context& context) const override {
    if (models_.empty() && (context.live.data.contains(inputs_.data) || context.live.data.contains(new_)))
      throw Error("", "tables of accuracies are read from files", "save them as CSV; or, for test sets, give models");
    const std::array<replicate::Scores, 2> sets = models_.empty()
                                                      ? std::array{read(inputs_.data, 0), read(new_, 1)}
                                                      : replicate::run_models(models_, inputs_, new_, context);
    const std::optional<replicate::Scores> third = third_.empty() ? std::nullopt : std::optional(read(third_, 2));
    return replicate::describe(replicate::Analysis(sets, analysis_, context.runtime), sets, third, analysis_);
  }

 private:
  /// One value serves every table.
  std::string value_for(size_t table, const Strings& values, const char* option) const {
    const size_t tables = third_.empty() ? 2 : 3;
    if (values.size() > 1 && values.size() != tables)
      throw Error(option, sformat("it has {} values, for {} tables", values.size(), tables),
                  "give one for each, or one for all, with no separator in a number");
    return values.empty() ? "" : values[table % values.size()];
  }

  replicate::Scores read(const std::string& source, size_t table) const {
    const std::string size = value_for(table, images_, "--images");
    const int64_t images = parse_integer(size).value_or(0);
    if (!size.empty() && (images < 1 || size.starts_with('0')))
      throw Error("--images", sformat("'{}' is not a number of images", size), "give, say, 50000,10000");
    return replicate::read_scores(source, {on_, value_for(table, columns_, "--column"), unit_, images});
  }

  Inputs inputs_;
  std::string new_;
  std::string third_;
  Strings on_;
  Strings columns_;
  std::string unit_ = "auto";
  Strings images_;
  Strings models_;
  replicate::AnalysisOptions analysis_;
};

}  // namespace

CommandInfo replicate_command() {
  return {
      .name = "replicate",
      .summary = "Compare many models' accuracies on an original and a new test set",
      .example = "unseen replicate imagenet.csv imagenetv2.csv --on model,img_size --column top1 --images 50000,10000",
      .files = {"models.csv", "fits.csv", "bands.csv", "gaps.csv", "charts/linear.svg", "charts/probit.svg",
                "charts/logit.svg", "charts/jackknife.svg"},
      .make = make_command<ReplicateCommand>};
}

}  // namespace unseen
