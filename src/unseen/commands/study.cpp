#include "unseen/commands/invocation.h"
#include "unseen/commands/study_plan.h"
#include "unseen/commands/study_report.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

/// One use of `unseen finetune`.
struct Run {
  StudyPlan::Entry data;
  StudyPlan::Entry model;
  int64_t seed;
  Json options;

  std::string title() const { return sformat("{} on {}, seed {}", model.name, data.name, seed); }

  /// Calls `use` with the Invocation, and says in any Error which run it is from.
  template <class Use>
  void invoke(const std::string& file, const Ranks& ranks, Use use) const {
    Invocation invocation("finetune", ranks);
    for (const auto& [key, value] : options.items()) {
      if (!invocation.fields().has(key)) {
        throw Error(
            file, sformat("'{}' is not an option", key),
            suggestion(key, invocation.fields().names()) + "`unseen finetune --help` lists those that a study takes");
      }
      invocation.fields().set(key, value, file);
    }
    try {
      use(invocation);
    } catch (const Error& error) {
      throw Error(sformat("{} ({})", file, title()), error.what(), error.remedy());
    }
  }
};

ProgressSink labelled(const ProgressSink& sink, const std::string& label) {
  if (!sink) return {};
  return [sink, label](ProgressState state) {
    state.task = label + state.task;
    sink(state);
  };
}

class StudyCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("file", &file_, "A TOML file that lists models, data and seeds, and any options of `unseen finetune`")
        .positional()
        .required();
    fields.add("root", &root_, "Folder that the file's paths start from; by default its own").shown_as("DIR");
    fields.add("models", &models_, "Run only the models with these names");
    fields.add("data", &data_, "Run only the data sets with these names");
    fields.add("seeds", &seeds_, "The seeds themselves, such as 0,1,2, in place of the file's");
    fields.add("batch_size", &batch_size_, "Images in each update, in place of the file's");
    fields.at("out").help =
        "Folder for the runs and the report, from which the study resumes; by default FILE's name + -study";
  }

  std::string usual_out() const override { return fs::path(file_).stem().string() + "-study"; }

  Result run(Context& context) const override {
    StudyPlan plan(file_, root_.empty() ? fs::path(file_).parent_path() : fs::path(root_));
    if (!seeds_.empty()) plan.seeds = parse_seeds(seeds_, "--seeds");
    if (plan.seeds.empty() || (seeds_.empty() && context.runtime.seed != 0))
      plan.seeds = {static_cast<int64_t>(context.runtime.seed)};
    const std::vector<Run> runs = list_runs(plan, context);
    // A mistake in the last entry must not wait for hours of training to show.
    for (const Run& run : runs) {
      if (run.seed == plan.seeds.front())
        run.invoke(file_, context.runtime.ranks,
                   [&](Invocation& finetune) { finetune.check(context.runtime.progress); });
    }

    std::vector<DataRuns> study;
    Json records;
    Strings notes;
    if (!models_.empty() || !data_.empty())
      notes.emplace_back(
          "This report is of a part of the study. Every finished run is kept, and running the whole study reports them "
          "all.");
    if (std::ranges::all_of(runs, [](const Run& run) { return run.options["steps"] == 0; }))
      notes.emplace_back("The file gives no steps, so nothing was trained.");
    for (const Run& run : runs) {
      if (study.empty() || study.back().data != run.data.name) study.push_back({run.data.name, run.data.number});
      if (run.seed == plan.seeds.front()) study.back().models.push_back({run.model.name});
      run.invoke(file_, context.runtime.ranks, [&](Invocation& finetune) {
        const Result result = finetune.run(
            labelled(context.runtime.progress, sformat("[{}/{}] {}: ", records.size() + 1, runs.size(), run.title())));
        finetune.save(result);
        study.back().models.back().runs.push_back(result.values);
        for (const std::string& note : result.notes) {
          if (const std::string line = run.data.name + ": " + note; !contains(notes, line)) notes.push_back(line);
        }
      });
      records.push_back(
          {{"data", run.data.name}, {"model", run.model.name}, {"seed", run.seed}, {"folder", run.options["out"]}});
    }
    Result result = report_study(study, plan.seeds);
    result.notes = notes;
    result.values["runs"] = records;
    result.run["settings"] = plan.common;
    return result;
  }

 private:
  /// Flags that are not at their defaults win over the file.
  Json overrides(const Context& context) const {
    Json changed = changed_options(context.pass);
    if (batch_size_ > 0) changed["batch_size"] = batch_size_;
    if (context.runtime.threads != available_cpus()) changed["threads"] = context.runtime.threads;
    return changed;
  }

  std::vector<Run> list_runs(const StudyPlan& plan, const Context& context) const {
    constexpr size_t most_runs = 10'000;
    if (plan.data_sets.size() * plan.models.size() * plan.seeds.size() > most_runs)
      throw Error(file_, sformat("it asks for more than {} runs", with_commas(most_runs)), "split the study");
    std::vector<Run> runs;
    for (const StudyPlan::Entry& data : StudyPlan::chosen(plan.data_sets, data_, "--data")) {
      for (const StudyPlan::Entry& model : StudyPlan::chosen(plan.models, models_, "--models")) {
        for (const int64_t seed : plan.seeds) {
          Json options = plan.options_for(data, model);
          options.update(overrides(context));
          options.update(
              {{"seed", seed},
               {"out", (context.out / "runs" / data.folder / model.folder / sformat("seed-{}", seed)).string()}});
          runs.push_back({data, model, seed, options});
        }
      }
    }
    return runs;
  }

  std::string file_;
  std::string root_;
  Strings models_;
  Strings data_;
  Strings seeds_;
  int64_t batch_size_ = 0;
};

}  // namespace

CommandInfo study_command() {
  return {.name = "study",
          .summary = "Compare models over data sets and seeds, fine-tuned or as they are",
          .example = "unseen study examples/cifar100.toml --root ~/data --models Swin --out study/",
          .files = {"tables.md", "tables.tex", "table-1.csv", "ranking-1.csv"},
          .make = make_command<StudyCommand>};
}

}  // namespace unseen
