#include "unseen/commands/audit/analyses.h"

#include "unseen/commands/command.h"
#include "unseen/commands/layers_report.h"
#include "unseen/commands/shift/judge.h"
#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"
#include "unseen/data/corruptions/corruption.h"
#include "unseen/metrics/separability.h"

namespace unseen::audit {
namespace {

Result run(const std::string& name, const Json& options, Context context) {
  const std::unique_ptr<Command> command = find_command(name).make();
  Fields fields;
  std::string out = "unused";
  fields.add("out", &out, "");
  command->describe(fields);
  for (const auto& [key, value] : options.items()) fields.set(key, value, "");
  fields.validate();
  Result result = command->run(context);
  result.command = name;
  result.ranks = context.runtime.ranks.size();
  return result;
}

/// Runs an analysis that the model or the images may not allow, in which case its own refusal says why. Its
/// images must have been run already, so that no fault of a file or a disk passes for such a refusal.
void attempt(Dossier& dossier, const std::string& analysis, const std::function<Result()>& work) {
  try {
    dossier.results[analysis] = work();
    dossier.left_out.erase(analysis);
  } catch (const Error& error) {
    dossier.left_out[analysis] = error.cause();
  }
}

SharedData as_noise(const SharedData& data, uint64_t seed) {
  return changed(data, sformat("noise {}", seed), [seed](Sample& sample) {
    at::Tensor& image = sample.tensors.at("image");
    QuickRandom random(seed, sample.name);
    if (is_cloud(image)) {
      image = moved(image, [&](const Point& /*point*/) { return point_between(-0.57, 0.57, random); });
      return;
    }
    image = image.new_empty(image.sizes());
    for (uint8_t& level : elements<uint8_t>(image)) level = static_cast<uint8_t>(random.bits());
  });
}

/// A fifth of the classes, if two are then left.
Strings classes_to_hold_out(const Catalog& test, uint64_t seed) {
  Strings classes = test.classes;
  if (classes.size() < 3) return {};
  std::ranges::stable_sort(classes, {}, [&](const std::string& name) { return derive_seed(seed, name); });
  classes.resize(std::max<size_t>(classes.size() / 5, 1));
  std::ranges::sort(classes);
  return classes;
}

}  // namespace

const Json& sufficient_layer(const Json& scores) {
  constexpr double negligible = 0.03;  // A tie on few images can hide far more.
  const Json& layers = scores["layers"];
  const double best = best_score(scores, "knn").value;
  return *std::ranges::find_if(layers, [&](const Json& layer) {
    return contains(scores["tied_layers"], layer["name"]) && layer["knn"] >= best - negligible;
  });
}

Strings severities_of(int64_t levels) {
  Strings chosen = {"3", "5", "1", "4", "2"};
  chosen.resize(levels);
  std::ranges::sort(chosen);
  return chosen;
}

Analyses::Analyses(const AuditOptions& asked, Context context)
    : options(asked), pools(asked, context), context_(std::move(context)) {
  context_.pass.finished = std::make_shared<FinishedPasses>();
  const Strings names = options.models();
  for (const std::string& name : names) {
    Dossier& dossier = dossiers.emplace_back(Dossier{name, short_path(name), options.inputs.model_options});
    if (std::ranges::count(names, dossier.title, short_path) > 1) dossier.title = name;
    // What describes a bare file of weights is not meant for a checkpoint beside it.
    if (!dossier.options.arch.empty() && names.size() > 1 && context_.has_recipe(name)) dossier.options = {};
    context_.opened.models[name] = context_.model({.model = name, .model_options = dossier.options}, *pools.data);
    dossier.why_probe = options.head == "probe" ? "--head probe was given"
                        : shift::is_imagenet9(pools.data->catalog())
                            ? "these classes are groups of ImageNet's"
                            : shift::why_no_head(model(dossier).info(), pools.data->catalog());
    if (options.head == "model" && !dossier.why_probe.empty())
      throw Error(name, dossier.why_probe, "leave out --head model, and a probe is fitted");
  }
}

bool Analyses::needs_probe() const {
  return std::ranges::any_of(dossiers, [](const Dossier& dossier) { return !dossier.why_probe.empty(); });
}

std::string Analyses::open(const std::string& name, SharedData data) {
  return context_.opened.data.insert_or_assign("<" + name + ">", std::move(data)).first->first;
}

Json Analyses::inputs_of(const Dossier& dossier, const std::string& data, bool classifies) const {
  Json inputs = changed_options(dossier.options);
  inputs.update({{"model", dossier.model}, {"data", data}, {"no_exif", options.inputs.data_options.no_exif}});
  if (classifies && !dossier.why_probe.empty()) inputs["train"] = "<train>";
  return inputs;
}

void Analyses::find_copies(int64_t count) {
  const Strings grouped = keys_of(pools.sharing_groups);
  std::set<std::string> repeats(grouped.begin(), grouped.end());
  if (!pools.data->catalog().inputs) {
    Json asked = {{"data", open("compared", pools.test.first(count))}, {"only_copies", true}};
    if (pools.train.size() > 0) asked["other"] = open("compared with", pools.train.first(count));
    copies = run("duplicates", asked, context_);
    for (const Json& pair : copies->values["pairs"]) repeats.insert(pair["path"].get<std::string>());
  }
  // If hardly any image is left, it is better to score them all, under the finding that says what that is worth.
  if (10 * std::ssize(repeats) < 9 * pools.test.size()) return pools.leave_out(repeats);
  pools.train = {};  // So that nothing of ours is fitted to the images that it is tested on.
}

void Analyses::draw(Sizes& sizes) {
  const uint64_t seed = context_.runtime.seed;
  if (needs_probe()) pools.provide_for_probe(seed);
  sizes.test = std::min(sizes.test, pools.test.size());
  open("test", pools.test.first(sizes.test));
  if (pools.train.size() > 0) {
    sizes.train = std::min(std::max(sizes.train, 4 * std::ssize(pools.train.catalog().classes)), pools.train.size());
    open("train", pools.train.first(sizes.train));
  }
  if (pools.train.size() == 0) sizes.train = 0;
  if (pools.shifted.empty() && pools.outliers.size() == 0) sizes.shifted = 0;
  open("layers", pools.for_layers(sizes.layers, sample("test"), pools.is_halved ? sample("train") : Catalog(), seed));
  for (size_t set = 0; set < pools.shifted.size(); ++set)
    open("shifted " + pools.shifted[set].first.name, pools.shifted_sample(set, sizes.shifted, sample("test")));
  if (pools.outliers.size() > 0) {
    open("outliers", pools.outliers.first(sizes.shifted));
  } else {
    held_out = classes_to_hold_out(sample("test"), seed);
    open("noise", as_noise(pools.test.first(25), seed));
  }
}

void Analyses::find_layer(Dossier& dossier) {
  if (!can_score(labels_of(sample("layers")))) {
    dossier.left_out["layers"] = "it takes two or more classes with two or more images each";
    return;
  }
  attempt(dossier, "layers", [&] { return run("layers", inputs_of(dossier, "<layers>"), context_); });
  if (!dossier.has("layers") || !dossier["layers"]["beats_chance"] || context_.live.models.contains(dossier.model))
    return;
  const Json& shallowest = sufficient_layer(dossier["layers"]);
  if (shallowest["compute"] > 0.99) return;
  attempt(dossier, "cut", [&] {
    Json asked = inputs_of(dossier, "");
    asked["layer"] = shallowest["name"];
    Context trial = context_;
    trial.out.clear();
    if (trial.runtime.device.is_cpu()) trial.pass.batch_size = 1;
    Result result = run("cut", asked, trial);
    result.files.clear();  // The audit only says what it would save.
    result.values["checkpoint"] = nullptr;
    result.verdict.clear();
    return result;
  });
}

/// The detector that is chosen with some classes held out would flag those, so it is fitted again to all.
void Analyses::find_detector(Dossier& dossier) {
  const bool has_outliers = pools.outliers.size() > 0;
  if (!has_outliers && (held_out.empty() || pools.data->catalog().inputs)) {
    dossier.left_out["detectors"] = held_out.empty()
                                        ? "too few classes are tested to hold one out, so it takes --outliers"
                                        : "on normalised tensors it takes --outliers";
    return;
  }
  const bool has_train = pools.train.size() > 0;
  Json asked = inputs_of(dossier, has_train ? "<train>" : "<test>");
  asked.update({{"no_depth", true}, {"head", dossier.why_probe.empty() ? "auto" : "probe"}});
  if (has_train) asked["test"] = "<test>";

  Json comparing = asked;
  comparing["detectors"] = {"msp", "mls", "ebo", "gen", "knn"};
  if (const Catalog& fitted = sample(has_train ? "train" : "test"); fitted.size() >= 10 * std::ssize(fitted.classes))
    comparing["detectors"].insert(comparing["detectors"].end(), {"mds", "rmds"});
  comparing[has_outliers ? "near" : "unseen"] = has_outliers ? Json("outliers=<outliers>") : Json(held_out);
  attempt(dossier, "detectors", [&] { return run("ood", comparing, context_); });
  if (has_outliers || !dossier.has("detectors")) return;

  Result& comparison = dossier.results.at("detectors");
  comparison.files.clear();
  comparison.values.erase("detector");
  const std::string chosen = comparison.values["chosen"];
  asked.update({{"detectors", chosen}, {"far", Json::array({"noise=<noise>"})}, {"settings", Json::array()}});
  for (const Json& detector : comparison.values["detectors"]) {
    for (const auto& [name, value] : detector["setting"].items()) {
      if (detector["name"].get<std::string>() == chosen)
        asked["settings"].push_back(sformat("{}.{}={}", chosen, name, value.get<double>()));
    }
  }
  // It also says what share of each unlabelled set is unusual, unless such a set cannot be judged.
  Json watching = asked;
  for (const auto& [named, pool] : pools.shifted) {
    if (pool.catalog().classes.empty()) watching["far"].push_back(sformat("shifted {0}=<shifted {0}>", named.name));
  }
  for (const Json& tried : {watching, asked}) {
    if (!dossier.has("threshold")) attempt(dossier, "threshold", [&] { return run("ood", tried, context_); });
  }
}

void Analyses::run_the_rest(const Dossier& dossier) {
  const Model& own = model(dossier);
  const Pass pass(own, *context_.opened.data.at("<test>"), {pooled_layers(own.info(), {}), /*logits=*/true},
                  context_.pass, context_.runtime);
  for (const std::string name : {"train", "layers", "outliers"}) {
    if (!context_.opened.data.contains("<" + name + ">")) continue;
    const Catalog ran = pass.run(*context_.dataset({.data = "<" + name + ">"})).catalog;
    if (!ran.skipped.empty() && name != "layers")
      pools.notes.push_back(sformat("Not used from {}: {}.", short_path(ran.source), skipped_reasons(ran)));
  }
}

void Analyses::examine(Dossier& dossier) {
  dossier.results["accuracy"] = run("evaluate", inputs_of(dossier, "<test>", /*classifies=*/true), context_);
  if (!pools.shifted.empty()) {
    Json asked = inputs_of(dossier, "<test>", /*classifies=*/true);
    asked["no_depth"] = true;
    for (const auto& [named, pool] : pools.shifted)
      asked["shifted"].push_back(sformat("{0}=<shifted {0}>", named.name));
    dossier.results["shifts"] = run("shift", asked, context_);
  }
  run_the_rest(dossier);
  find_layer(dossier);
  find_detector(dossier);
  if (pools.data->catalog().inputs) dossier.left_out["corruptions"] = "normalised tensors cannot be corrupted";
}

void Analyses::corrupt(int64_t images, int64_t levels) {
  const std::string data = open("corrupted", pools.test.first(images));
  const int64_t each =
      context_.runtime.ranks.share(sample("corrupted").size(), context_.pass.batch_for(model(dossiers[0]).info()))
          .count;
  const int64_t sets =
      std::ssize(CorruptionOptions{.severities = severities_of(levels)}.conditions(pools.data->catalog().holds_clouds));
  // One line of progress, in place of one for each set.
  const auto line = std::make_shared<Progress>(
      context_.runtime.progress, ProgressState{"Degrading the images", "image", each * sets * std::ssize(dossiers)});
  Context quiet = context_;
  quiet.runtime.progress = [weak = std::weak_ptr(line), seen = int64_t{0}](const ProgressState& state) mutable {
    const bool is_of_a_set = state.task.size() > 2 && state.task.end()[-2] == '/';  // As in "fog/3".
    if (const auto shown = weak.lock(); shown && is_of_a_set) shown->advance(state.done - seen);
    seen = state.ended ? 0 : state.done;
  };
  for (Dossier& dossier : dossiers) {
    Json asked = inputs_of(dossier, data, /*classifies=*/true);
    asked.update({{"no_depth", true}, {"severities", severities_of(levels)}});
    dossier.results["corruptions"] = run("shift", asked, quiet);
  }
}

}  // namespace unseen::audit
