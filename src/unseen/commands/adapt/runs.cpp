#include "unseen/commands/adapt/runs.h"

#include "unseen/commands/divided_data.h"
#include "unseen/core/format.h"
#include "unseen/train/objectives/adaptation.h"
#include "unseen/train/trainer.h"

namespace unseen::adapt {
namespace {

/// One model to train. Source-only serves all the pairs of its source, and any other method one.
struct Run {
  std::span<const Pair> pairs;
  std::string method;
  int64_t repeat = 0;
  fs::path folder;

  const Pair& pair() const { return pairs.front(); }
  bool adapts() const { return method != source_only; }
  Strings classes() const { return pair().source.data->catalog().classes; }
};

class Runner {
 public:
  Runner(const AdaptOptions& options, const Checkpoint& checkpoint, const NativeModel& model, const Dataset& data,
         const Context& context)
      : options_(options),
        checkpoint_(checkpoint),
        context_(context),
        weights_(model.digest(context.runtime)),
        precision_(choose_precision(context.pass.precision, {&model, {{model.info().layers.back(), "auto"}}}, data,
                                    context.runtime)
                       .arithmetic.precision) {}

  /// Throws if the run's folder holds another.
  void check(const Run& run) const { const RunFolder folder(run.folder, settings_of(run), context_.runtime.ranks); }

  Journal finish(const Run& run, const Start& start, const std::string& task) const {
    RunFolder folder(run.folder, settings_of(run), context_.runtime.ranks);
    if (!folder.journal().finished) train(run, start, task, folder);
    return folder.journal();
  }

 private:
  uint64_t seed_of(const Run& run) const { return context_.runtime.seed + run.repeat; }

  Json settings_of(const Run& run) const {
    TrainOptions training = options_.training;
    std::vector<const Dataset*> sets = {run.pair().source.data.get()};
    for (const Pair& pair : run.pairs) sets.insert(sets.end(), {pair.unlabelled.data.get(), pair.test.data.get()});
    Json settings = fields_of(training).values();
    settings.update({{"method", run.method},
                     {"strength", run.adapts() ? options_.strength : 0},
                     {"seed", seed_of(run)},
                     {"precision", context_.pass.precision},
                     {"digest_weights", weights_},
                     {"digest_images", digest_of(sets)}});
    return settings;
  }

  void train(const Run& run, const Start& start, const std::string& task, RunFolder& folder) const {
    const TrainOptions& training = options_.training;
    Runtime runtime = context_.runtime;
    runtime.seed = seed_of(run);
    const std::unique_ptr<NativeModel> model = context_.load(checkpoint_, {.classes = run.classes()});
    const auto stream = [&](const char* name, const Images& images) {
      return Stream(name, *images.data, model->info().recipe, training.augment, /*strict=*/true);
    };
    std::vector<Stream> streams = {stream("source", run.pair().source)};
    if (run.adapts()) streams.push_back(stream("target", run.pair().unlabelled));
    const Setting setting = {start,
                             run.pair().unlabelled.embeddings,
                             training.steps,
                             training.batch_size,
                             options_.strength,
                             runtime.seed,
                             runtime.device};
    const std::unique_ptr<Objective> objective =
        run.adapts() ? std::ranges::find(methods(), run.method, &Method::name)->make(setting)
                     : make<Adaptation>(setting);
    const auto measure = [&](Journal& journal) {
      journal.history.push_back({{"step", journal.step()}});
      if (journal.step() < training.steps) return;
      for (const Pair& pair : run.pairs) journal.facts["predictions"].push_back(predictions_on(pair, *model));
    };
    Trainer{*model, *objective, streams, training, precision_, runtime, measure, /*saves_model=*/run.repeat == 0, task}
        .run(folder);
  }

  Indices predictions_on(const Pair& pair, const Model& model) const {
    const Dataset& test = *pair.test.data;
    const Features features =
        context_.features(model, test, {.logits = true, .settle_close_calls = true, .is_transient = true});
    if (features.catalog.size() != test.catalog().size())
      throw Error(test.catalog().source, "its images changed during the run. " + skipped_note(features.catalog),
                  "run it again");
    return to_vector<int64_t>(features.logits.argmax(1));
  }

  const AdaptOptions& options_;
  const Checkpoint& checkpoint_;
  const Context& context_;
  std::string weights_;
  ops::Precision precision_;
};

std::vector<Run> plan(const AdaptOptions& options, std::span<const Pair> pairs, const Context& context) {
  const fs::path& out = context.out;
  std::vector<Run> runs;
  const auto add = [&](std::span<const Pair> served, const std::string& method) {
    const Pair& pair = served.front();
    fs::path folder = out / "runs";
    if (!options.domains.empty()) folder /= pair.source_name;
    if (!options.domains.empty() && method != source_only) folder /= "to-" + pair.target_name;
    for (int64_t repeat = 0; repeat < options.seeds; ++repeat) {
      const bool is_main = options.domains.empty() && method == options.methods.front() && repeat == 0;
      runs.push_back(
          {served, method, repeat,
           out.empty() || is_main ? out : folder / sformat("{}-seed-{}", method, context.runtime.seed + repeat)});
    }
  };
  for (size_t i = 0; i < pairs.size(); ++i) {
    const std::string& source = pairs[i].source_name;
    if (i == 0 || source != pairs[i - 1].source_name)
      add(pairs.subspan(i, std::ranges::count(pairs, source, &Pair::source_name)), source_only);
    for (const std::string& method : options.methods) add(pairs.subspan(i, 1), method);
  }
  return runs;
}

}  // namespace

std::vector<std::vector<Outcome>> run_all(const AdaptOptions& options, const std::vector<Pair>& pairs,
                                          const Checkpoint& checkpoint, const NativeModel& model,
                                          const Context& context) {
  const Runner runner(options, checkpoint, model, *pairs.front().source.data, context);
  const std::vector<Run> runs = plan(options, pairs, context);
  for (const Run& run : runs) {
    if (context.runtime.ranks.agreed(!run.folder.empty() && fs::exists(run.folder)).get<bool>()) runner.check(run);
  }
  std::vector<std::vector<Outcome>> outcomes(pairs.size());
  std::map<std::string, Start> starts;
  for (size_t number = 0; const Run& run : runs) {
    const Images& source = run.pair().source;
    const Start& start =
        starts.try_emplace(run.pair().source_name, source.embeddings, source.data->catalog().labels).first->second;
    const Journal journal = runner.finish(run, start, sformat("Run {} of {}: {}", ++number, runs.size(), run.method));
    for (size_t i = 0; const Pair& pair : run.pairs) {
      std::vector<Outcome>& of_pair = outcomes[&pair - pairs.data()];
      if (run.repeat == 0) {
        of_pair.push_back({run.method,
                           {},
                           journal.losses,
                           journal.seconds_per_step(),
                           run.folder.empty() ? fs::path() : run.folder / "model"});
      }
      of_pair.back().predictions.push_back(journal.facts.at("predictions").at(i++));
    }
  }
  return outcomes;
}

}  // namespace unseen::adapt
