#include "unseen/commands/prompt/learning.h"

#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>

#include "unseen/commands/divided_data.h"
#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/data/augmentation.h"
#include "unseen/metrics/probe.h"
#include "unseen/train/objectives/prompt_learning.h"
#include "unseen/train/trainer.h"

namespace unseen::prompt {
namespace {

const Strings augmentations = {"wide-crop", "flip"};

/// The best of seven powers of 100, and then eight halvings of the range around it, on a scale of logarithms.
double search_penalty(const std::function<double(double)>& score_of, const Runtime& runtime) {
  std::map<double, double> scores;
  const auto best_of = [&](const std::vector<double>& powers) {
    std::vector<double> found(powers.size());
    runtime.for_each(std::ssize(powers), [&](int64_t i) {
      found[i] = scores.contains(powers[i]) ? scores.at(powers[i]) : score_of(std::pow(10, powers[i]));
    });
    for (size_t i = 0; i < powers.size(); ++i) scores[powers[i]] = found[i];
    return powers[std::ranges::max_element(found) - found.begin()];
  };
  double best = best_of({6, 4, 2, 0, -2, -4, -6});
  std::vector<double> ends = {best - 1, best + 1};
  for (int round = 0; round < 8; ++round) {
    best = best_of(ends);
    ends[best == ends[0] ? 1 : 0] = (ends[0] + ends[1]) / 2;
  }
  return std::pow(10, best);
}

clip::ContextStart start_of(const ContextRun& run) {
  const LearningOptions& asked = run.options.learning;
  const bool is_coop = run.method == "coop";
  const bool is_random = asked.init.empty() && (asked.context > 0 || (is_coop && run.options.protocol == "few-shot"));
  clip::ContextStart start = {run.method, is_coop ? asked.position : "end"};
  start.is_class_specific = is_coop && asked.class_specific;
  if (asked.context > 0) start.length = asked.context;
  if (is_random) return start;
  if (asked.init.find("{}") != std::string::npos)
    throw Error("--init", "it is no template, and {} would be learned as text",
                "give the words alone, such as 'a photo of a'");
  start.phrase =
      run.towers.reader->tokenizer.encode(asked.init.empty() ? "a photo of a" : replaced(asked.init, "_", " "));
  if (start.phrase.empty() || (asked.context > 0 && asked.context != std::ssize(start.phrase))) {
    throw Error("--init", sformat("'{}' is {} long", asked.init, counted(std::ssize(start.phrase), "token")),
                "give some words, and leave out --context");
  }
  return start;
}

int64_t epochs_of(const ContextRun& run) {
  constexpr int64_t like_imagenet = 500;
  if (run.options.learning.epochs > 0) return run.options.learning.epochs;
  if (run.method == "cocoop") return 10;
  if (run.options.shots == 1 || std::ssize(run.classes.names) >= like_imagenet) return 50;
  return run.options.shots < 8 ? 100 : 200;
}

TrainOptions training_of(const ContextRun& run, int64_t images) {
  const LearningOptions& asked = run.options.learning;
  const int64_t batch_size = std::min(images, asked.batch_size > 0 ? asked.batch_size : run.method == "coop" ? 32 : 1);
  const int64_t steps = asked.steps > 0 ? asked.steps : epochs_of(run) * (images / batch_size);
  // A run of few steps still has ten stages of its schedule.
  const int64_t epoch = asked.steps > 0 ? std::clamp<int64_t>(steps / 10, 1, images / batch_size) : images / batch_size;
  const int64_t epochs = (steps + epoch - 1) / epoch;
  constexpr int64_t most_steps = 1'000'000;
  if (steps > most_steps)
    throw Error("--epochs", sformat("the run would take over {}", counted(most_steps, "step")),
                "give fewer, or raise --batch-size");
  return {.steps = steps,
          .batch_size = batch_size,
          .optimizer = "sgd",
          .lr = asked.lr,
          .weight_decay = 5e-4,
          .clip = 0,
          .every = steps,
          .decays_all = true,
          .rate_at = [=](int64_t done) { return clip::coop_rate(asked.lr, done / epoch, epochs); }};
}

at::Tensor embed_views(const Dataset& shots, int64_t count, const Model& model, Context context) {
  context.pass.strict = true;
  std::vector<at::Tensor> views;
  for (int64_t view = 0; view < count; ++view) {
    PassRequest request = {{{model.info().layers.back(), "auto"}}};
    request.framing = [&](const Sample& sample) {
      return augment(sample.tensors.at("image"), augmentations, model.info().recipe,
                     Random(context.runtime.seed, sformat("view {} of {}", view, sample.name)));
    };
    views.push_back(context.features(model, shots, request).layers.back().values);
  }
  return views.empty() ? at::Tensor() : at::stack(views);
}

}  // namespace

Features Towers::look_at(const Dataset& data, const std::string& name, const Context& context) const {
  const PassRequest request = {{{image->info().layer(projection_name, ""), "auto"}}};
  return Pass(*image, data, request, context.pass, context.runtime).run(data, name);
}

Learned fit_probe(const Draw& draw, const Towers& towers, const Context& context) {
  const Features train = towers.look_at(*draw.shots, "the shots", context);
  const Strings& classes = train.catalog.classes;
  const auto fit = [&](double c) {
    return logistic_regression(train.layers.back().values, train.catalog.labels, std::ssize(classes), c);
  };
  double c = 1;
  if (draw.validation) {
    const Features held = towers.look_at(*draw.validation, "validation images", context);
    const at::Tensor truth =
        to_tensor(gathered(train.catalog.find_classes(held.catalog.classes, ""), held.catalog.labels));
    c = search_penalty(
        [&](double candidate) {
          const auto [weight, bias] = fit(candidate);
          return (at::linear(held.layers.back().values, weight, bias).argmax(1) == truth).sum().item<double>();
        },
        context.runtime);
  }
  const auto [weight, bias] = fit(c);
  return {{.method = "probe", .tensors = {{"weight", weight}, {"bias", bias}}},
          {{"C", c}, {"validation_samples", draw.validation ? draw.validation->catalog().size() : 0}}};
}

void ContextRun::check(const Classes& others) const {
  const clip::TextHead head(
      towers.reader, clip::new_prompts(start_of(*this), *towers.reader, std::ssize(others.names), 0), others.names);
}

Learned ContextRun::operator()(const Draw& draw, const fs::path& folder, const std::string& task,
                               const Context& context) const {
  const Runtime& runtime = context.runtime;
  NativeModel& model = *towers.image;
  const Dataset& shots = *draw.shots;
  const TrainOptions training = training_of(*this, shots.catalog().size());
  const clip::ContextStart start = start_of(*this);
  Learned learned = {clip::new_prompts(start, *towers.reader, std::ssize(classes.names), runtime.seed)};
  Strings words;
  for (const int64_t token : start.phrase) words.push_back(towers.reader->tokenizer.word(token));
  learned.settings = {{"context", learned.prompts.tensors["ctx"].size(-2)},
                      {"init", joined(words, " ")},
                      {"position", start.position},
                      {"class_specific", start.is_class_specific},
                      {"steps", training.steps},
                      {"batch_size", training.batch_size},
                      {"lr", training.lr},
                      {"views", options.learning.views}};
  Json settings = learned.settings;
  if (!folder.empty()) {
    settings.update({{"shots", options.shots},
                     {"seed", runtime.seed},
                     {"precision", context.pass.precision},
                     {"digest_weights", model.digest(runtime)},
                     {"digest_names", sha256(dump_json(classes.names))},
                     {"digest_images", digest_of({&shots})}});
  }
  RunFolder run(folder, settings, runtime.ranks);

  const bool has_views = options.learning.views > 0;
  const at::Tensor views = embed_views(shots, run.journal().finished ? 0 : options.learning.views, model, context);
  const std::unique_ptr<Objective> objective =
      clip::prompt_learning({towers.reader, learned.prompts, classes.names}, learned.prompts.tensors,
                            shots.catalog().labels, views, runtime.seed);
  const Stream stream =
      has_views ? Stream("shots", shots) : Stream("shots", shots, model.info().recipe, augmentations, /*strict=*/true);
  const PrecisionChoice choice =
      choose_precision(context.pass.precision, {&model, {{model.info().layers.back(), "auto"}}}, shots, runtime);
  const auto measure = [](Journal& journal) { journal.history.push_back({{"step", journal.step()}}); };
  Trainer{model, *objective, {stream}, training, choice.arithmetic.precision, runtime, measure, /*saves_model=*/false,
          task}
      .run(run);
  for (auto& [name, tensor] : learned.prompts.tensors) tensor = tensor.detach();
  learned.losses = run.journal().losses;
  learned.settings["seconds_per_step"] = run.journal().seconds_per_step();
  return learned;
}

}  // namespace unseen::prompt
