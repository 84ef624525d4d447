#include "unseen/commands/multimodal/runs.h"

#include "unseen/commands/multimodal/scoring.h"
#include "unseen/core/device.h"
#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/features/precision_check.h"
#include "unseen/train/objectives/multimodal/objective.h"
#include "unseen/train/trainer.h"

namespace unseen::multimodal {
namespace {

/// One run of the trainer.
struct Stage {
  std::string name;
  Targets targets;
  std::vector<Indices> sources;  ///< Each fills an equal share of a batch, and one without frames none.
  Kinds kinds;                   ///< That are read.
  int64_t steps = 0;
};

constexpr const char* first_stage = "first-stage";

/// For pre-training, frames with depth and frames without are drawn equally often.
std::vector<Indices> by_depth(const Plan& plan) {
  std::vector<Indices> sources(2);
  for (const int64_t row : plan.train()) sources[plan.has[row][depth] ? 0 : 1].push_back(row);
  const auto [fewer, more] = std::minmax({std::ssize(sources[0]), std::ssize(sources[1])});
  return is_sliver(fewer, fewer + more) ? std::vector(1, plan.train()) : sources;
}

std::vector<Stage> stages_of(const std::string& objective, const Plan& plan, const MultimodalOptions& options) {
  const int64_t steps = options.training.steps;
  const int64_t first_steps = std::llround(options.first_stage * steps);
  const bool parses = options.scores() && !options.transfers();
  const std::vector<Indices> halves = is_sliver(std::ssize(plan.unlabelled), std::ssize(plan.labelled))
                                          ? std::vector(1, plan.train())
                                          : std::vector{plan.labelled, plan.unlabelled};
  const Kinds unmasked = Kinds().set().reset(mask);
  const Targets samples = {.samples = true};
  const Targets parts = {.part_weights = plan.part_weights};
  const Targets all = {true, objective == "hcmoco", parses ? plan.part_weights : at::Tensor()};
  std::vector<Stage> stages;
  if (objective != "none") {
    if (first_steps > 0)
      stages.emplace_back(first_stage, samples, parses ? std::vector(1, plan.train()) : by_depth(plan), unmasked,
                          first_steps);
    stages.emplace_back(objective, all, parses ? halves : by_depth(plan), parses ? Kinds().set() : unmasked, steps);
  } else if (parses) {
    stages.emplace_back(objective, parts, halves, Kinds().set().reset(keypoints), steps);
  }
  if (options.transfers())
    stages.emplace_back(objective + "-fine-tuning", parts, std::vector(1, plan.labelled),
                        Kinds().set(plan.tested).set(mask), steps);
  return stages;
}

ops::Precision precision_for(const Plan& plan, const Network& network, const Context& context) {
  Listing listing;
  for (const int64_t row : plan.with(plan.train(), rgb))
    listing.entries.push_back({.name = row_number(row, std::ssize(plan.has)), .position = row});
  if (listing.entries.empty()) return context.pass.precision == "bf16" ? ops::Precision::bf16 : ops::Precision::fp32;
  listing.read = [&](const Entry& entry) {
    return StoredImage{.pixels = plan.read(entry.position, Kinds().set(rgb))[rgb]};
  };
  const Model& model = network.encoder(rgb).backbone();
  return choose_precision(context.pass.precision, {&model, {{model.info().layers.back(), "auto"}}},
                          *open_dataset(std::move(listing), "the frames", {}, context.runtime.seed), context.runtime)
      .arithmetic.precision;
}

NamedTensors copy_of(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.detach().clone();
  return tensors;
}

/// The networks of one seed, which each objective trains in turn.
class Learner {
 public:
  Learner(const MultimodalOptions& options, const Plan& plan, std::span<const Checkpoint> checkpoints,
          const Context& context, int64_t repeat)
      : options_(options),
        plan_(plan),
        out_(context.out),
        runtime_(context.runtime),
        repeat_(repeat),
        network_(checkpoints, std::ssize(plan.frames.parts), runtime_.seed += repeat, runtime_.device),
        precision_(precision_for(plan, network_, context)),
        settings_(settings_of(options, context)),
        objective_(network_,
                   {plan.with(plan.train(), rgb), plan.with(plan.train(), depth), plan.with(plan.train(), keypoints)},
                   options.training.freeze, runtime_.seed),
        start_(copy_of(objective_.state())) {
    if (const Stage main = main_stage(); is_main(main)) open(main);  // To throw now if --out holds another run.
  }

  void run(Outcome& outcome) {
    restore(start_);
    for (const Stage& stage : stages_of(outcome.objective, plan_, options_)) {
      const bool is_known = stage.name == first_stage && !after_first_.empty();
      if (is_known) restore(after_first_);
      const Journal journal = is_known ? first_journal_ : train(stage);
      if (stage.name == first_stage && !is_known) {
        after_first_ = copy_of(objective_.state());
        first_journal_ = journal;
      }
      if (repeat_ == 0) outcome.stages.emplace_back(stage.name, journal);
    }
    for (const Kind image : images) {
      const bool is_taught = !options_.transfers() && !plan_.with(plan_.labelled, image).empty();
      if ((image == plan_.tested || is_taught) && !plan_.with(plan_.test, image).empty())
        outcome.confusions[image].push_back(confusion_on(plan_, network_, image, precision_, runtime_));
    }
    for (const int64_t row : repeat_ == 0 ? shown_rows(plan_) : Indices())
      outcome.predictions.push_back(predict(network_, plan_.read(row, Kinds().set()), plan_.tested, precision_));
  }

  ops::Precision precision() const { return precision_; }

  /// The folders of the encoders that the main stage trains, by the name of their image.
  std::map<std::string, fs::path> encoder_folders() const {
    std::map<std::string, fs::path> folders;
    const Stage stage = main_stage();
    for (const Kind image : images) {
      const auto teaches = [&](int64_t row) {
        return (plan_.has[row] & stage.kinds).count() > 1 && (stage.targets.samples || plan_.has[row][mask]);
      };
      if (!out_.empty() && stage.kinds[image] && std::ranges::any_of(plan_.with(plan_.train(), image), teaches))
        folders[kind_names[image]] = out_ / "model" / kind_names[image];
    }
    return folders;
  }

 private:
  Json settings_of(MultimodalOptions options, const Context& context) const {
    Json settings = fields_of(options.training).values();
    settings.update({{"protocol", options.protocol},
                     {"modality", kind_names[plan_.tested]},
                     {"label_share", options.label_share},
                     {"size", options.size},
                     {"first_stage", options.first_stage},
                     {"parts", plan_.frames.parts},
                     {"seed", runtime_.seed},
                     {"precision", context.pass.precision},
                     {"digest_weights", network_.encoder(rgb).backbone().digest(runtime_)},
                     {"digest_frames", sha256(plan_.digest + dump_json(plan_.labelled))}});
    return settings;
  }

  /// That whose encoders are saved: the last objective's second stage, or else its only one.
  Stage main_stage() const {
    const std::vector<Stage> stages = stages_of(options_.objectives.back(), plan_, options_);
    return stages[stages.front().name == first_stage ? 1 : 0];
  }
  bool is_main(const Stage& stage) const { return repeat_ == 0 && stage.name == main_stage().name; }

  RunFolder open(const Stage& stage) const {
    Json settings = settings_;
    settings["stage"] = stage.name;
    return {out_.empty() || is_main(stage) ? out_ : out_ / "runs" / sformat("{}-seed-{}", stage.name, runtime_.seed),
            settings, runtime_.ranks};
  }

  void restore(const NamedTensors& saved) const {
    const c10::NoGradGuard unrecorded;
    for (const auto& [name, tensor] : objective_.state()) tensor.copy_(saved.at(name));
  }

  Stream stream(const std::string& name, const Indices& rows, Kinds kinds) const {
    return {name, std::ssize(rows),
            [this, rows, kinds, mirrors = mirror_parts(plan_.frames.parts)](int64_t place, const Random& random) {
              // Keypoints place the window, also for an objective that does not learn from them.
              Frame frame = plan_.read(rows[place], Kinds(kinds).set(keypoints));
              const Window window = Window::drawn(frame, options_.training.augment, random);
              if (!kinds[keypoints]) frame[keypoints] = at::Tensor();
              Frame seen = seen_through(window, frame, options_.size, mirrors);
              // A batch norm has no finite gradient on blank maps alone.
              if (seen[depth].defined() && !seen[depth].any().item<bool>())
                seen = seen_through(Window::around(size_of(frame)), frame, options_.size);
              return batch_of(rows[place], seen, network_);
            }};
  }

  Journal train(const Stage& stage) {
    std::vector<Stream> streams;
    for (const Indices& rows : stage.sources) {
      if (!rows.empty())
        streams.push_back(
            stream(sformat("{} {}", stage.name == first_stage ? "first" : "later", streams.size()), rows, stage.kinds));
    }
    TrainOptions training = options_.training;
    training.steps = stage.steps;
    training.batch_size = std::max<int64_t>(training.batch_size / std::ssize(streams), 1);
    // Parsing alone gets as many labelled frames as the other objectives do, and has no use for the rest.
    if (!stage.targets.samples) streams.erase(streams.begin() + 1, streams.end());
    objective_.aim_at(stage.targets);
    RunFolder folder = open(stage);
    const auto save_encoders = [&](bool replaces) {
      const std::map<std::string, fs::path> folders = encoder_folders();
      for (const Kind image : images) {
        const auto own = folders.find(kind_names[image]);
        if (is_main(stage) && own != folders.end() && (replaces || !fs::exists(own->second)))
          folder.save_model(network_.encoder(image).backbone(), own->second);
      }
    };
    const auto measure = [&](Journal& journal) {
      journal.history.push_back({{"step", journal.step()}, {"terms", objective_.take_tally()}});
      if (journal.step() == stage.steps) save_encoders(/*replaces=*/true);
    };
    const std::string task =
        sformat("Training {}{}", stage.name, options_.seeds > 1 ? sformat(", seed {}", runtime_.seed) : "");
    Trainer{network_.encoder(rgb).backbone(),
            objective_,
            streams,
            training,
            precision_,
            runtime_,
            measure,
            /*saves_model=*/false,
            task}
        .run(folder);
    save_encoders(/*replaces=*/false);  // They may have been removed since the run finished.
    return folder.journal();
  }

  const MultimodalOptions& options_;
  const Plan& plan_;
  fs::path out_;
  Runtime runtime_;
  int64_t repeat_;
  Network network_;
  ops::Precision precision_;
  Json settings_;
  Hcmoco objective_;
  NamedTensors start_;
  NamedTensors after_first_;  ///< The first stage is the same for all objectives that have one.
  Journal first_journal_;
};

}  // namespace

Indices shown_rows(const Plan& plan) {
  const int64_t count = std::min<int64_t>(std::ssize(plan.test), 6);
  Indices rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = plan.test[i * std::ssize(plan.test) / count];
  return rows;
}

std::vector<Checkpoint> open_encoders(const MultimodalOptions& options, const Context& context) {
  Inputs inputs = {.model = options.encoder};
  inputs.model_options.size = {std::to_string(options.size)};
  inputs.model_options.untrained = Recipe{.mean = {0.485, 0.456, 0.406}, .deviation = {0.229, 0.224, 0.225}};
  std::vector<Checkpoint> checkpoints = {context.checkpoint(inputs)};
  const Recipe& recipe = checkpoints.front().recipe();
  if (checkpoints.front().clip() || recipe.takes_clouds() || recipe.takes_depth)
    throw Error(options.encoder, "it is CLIP, or is not for colour pictures",
                "give --encoder an HRNet, a ResNet or another network of stages");
  if (checkpoints.front().is_untrained() && !options.training.freeze.empty())
    throw Error("--freeze", "the encoder is untrained, so its weights would stay random",
                "leave it out, or give --encoder a checkpoint");
  inputs.model_options.recipe = Recipe{.filter = Filter::nearest, .takes_depth = true};
  checkpoints.push_back(context.checkpoint(inputs));
  return checkpoints;
}

std::vector<Outcome> run_all(const MultimodalOptions& options, const Plan& plan,
                             std::span<const Checkpoint> checkpoints, const Context& context, Result& result) {
  std::vector<Outcome> outcomes;
  for (const std::string& objective : options.objectives) outcomes.push_back({objective});
  for (int64_t repeat = 0; repeat < options.seeds; ++repeat) {
    Learner learner(options, plan, checkpoints, context, repeat);
    for (Outcome& outcome : outcomes) learner.run(outcome);
    if (repeat > 0) continue;
    result.values["encoders"] = learner.encoder_folders();
    result.run = {{"model", options.encoder},
                  {"data", options.data},
                  {"precision", ops::name_of(learner.precision())},
                  {"device", kind_of(context.runtime.device)}};
  }
  return outcomes;
}

}  // namespace unseen::multimodal
