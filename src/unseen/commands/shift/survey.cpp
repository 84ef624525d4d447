#include "unseen/commands/shift/survey.h"

#include <set>

#include "unseen/commands/shift/cloud_suite.h"
#include "unseen/commands/shift/corruption_errors.h"
#include "unseen/commands/shift/estimates.h"
#include "unseen/commands/shift/probe_data.h"
#include "unseen/commands/shift/report.h"
#include "unseen/commands/shift/shape_bias.h"
#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/data/backgrounds.h"
#include "unseen/data/clouds/modelnet.h"
#include "unseen/metrics/confidence.h"

namespace unseen::shift {
namespace {

bool in_suite(const ShiftedSet& set) { return set.condition.corruption != nullptr; }

/// Those of `--shifted`. `--corruptions` and `--severities` choose among the stored corruptions.
std::vector<ShiftedSet> stored_sets(const ShiftOptions& options, bool of_clouds, const Context& context,
                                    Strings& notes) {
  std::vector<ShiftedSet> sets;
  for (const std::string& typed : options.shifted)
    std::ranges::move(given_sets(typed, options.inputs.data_options, context), std::back_inserter(sets));
  if (std::ranges::any_of(sets, in_suite)) {
    CorruptionOptions asked = options.corruption;
    if (asked.names.empty()) asked.names = {"all"};
    std::erase_if(sets, [wanted = asked.conditions(of_clouds)](const ShiftedSet& set) {
      return in_suite(set) && !contains(wanted, set.condition);
    });
    const auto is_missing = [&](const std::string& name) {
      return find_corruption(name) != nullptr &&
             !contains(sets | std::views::transform([](const ShiftedSet& set) { return set.condition.corruption; }),
                       find_corruption(name));
    };
    if (std::ranges::none_of(sets, in_suite) || std::ranges::any_of(asked.names, is_missing))
      throw Error("--corruptions", "the corrupted images of --shifted lack some that are asked for",
                  "name those that are there; or leave them out of --shifted, to generate your own");
    Strings absent;
    for (const Condition& condition : asked.conditions(of_clouds)) {
      const auto is_stored = [&](const ShiftedSet& set) { return set.condition == condition; };
      const auto is_kin = [&](const ShiftedSet& set) { return set.condition.corruption == condition.corruption; };
      if (std::ranges::none_of(sets, is_stored) &&
          (!options.corruption.names.empty() || std::ranges::any_of(sets, is_kin)))
        absent.push_back(condition.name());
    }
    if (!absent.empty())
      notes.push_back(sformat("Not among the stored corruptions, and so not run: {}.", listed(absent)));
    std::ranges::stable_sort(sets, {}, [](const ShiftedSet& set) { return set.condition.corruption; });
  }
  for (const std::string& name : options.paired) {
    const auto set = std::ranges::find(sets, name, &ShiftedSet::name);
    if (set == sets.end())
      throw Error("--paired", sformat("no shifted set is named '{}'", name), "give a NAME of --shifted NAME=DATA");
    set->origin = Origin::copies;
  }
  return sets;
}

/// Of each corruption only the severity that is nearest to the middle is followed through the layers.
bool is_followed(const ShiftedSet& set, const std::vector<ShiftedSet>& sets) {
  const auto remoteness = [](const ShiftedSet& other) {
    return std::abs(static_cast<double>(other.condition.severity) - 3.1);
  };
  return !in_suite(set) || std::ranges::none_of(sets, [&](const ShiftedSet& other) {
    return other.condition.corruption == set.condition.corruption && remoteness(other) < remoteness(set);
  });
}

/// The side of an image that can be read, if there is one among the first few.
std::optional<Size> first_size(const Dataset& data) {
  for (int64_t row = 0; row < std::min<int64_t>(data.catalog().size(), 10); ++row) {
    try {
      return size_of(data.load(row).tensors.at("image"));
    } catch (const Error&) {
      continue;  // The pass will name it.
    }
  }
  return std::nullopt;
}

Depth pictures_alone(const Comparison& comparison) {
  const auto first_of = [](const Side& side) { return Specimens{side.run->data, {side.name(0)}}; };
  return {.clean = first_of(comparison.clean), .shifted = first_of(comparison.shifted)};
}

class Survey {
 public:
  Survey(const ShiftOptions& options, const Context& context)
      : options_(options),
        context_(context),
        whole_(open_whole(options.inputs, context)),
        sets_(stored_sets(options, whole_->catalog().holds_clouds, context, notes_)),
        model_(context.model(options.inputs, *whole_)) {
    const Catalog& catalog = whole_->catalog();
    model_->info().require_fit(catalog);
    tested_ = rows_of(whole_, options.inputs.data_options.selection.rows(catalog, context.runtime.seed));
    if (catalog.holds_clouds) count_points();
  }

  Result run() {
    if (is_cue_conflict(whole_->catalog()) && sets_.empty() && !generates_by_request() && options_.masks.empty())
      return shape_bias_alone();
    const ModelInfo& info = model_->info();
    const std::string reason = options_.head == "probe"   ? "--head probe was given"
                               : !options_.train.empty()  ? "--train was given"
                               : options_.head == "model" ? ""
                                                          : why_no_head(info, tested_->catalog());
    std::optional<ProbeData> probe;
    if (!reason.empty()) tested_ = probe.emplace(options_.inputs, options_.train, context_).test;
    const CleanImages clean = {whole_, tested_, options_.inputs.data_options.selection, probe ? &*probe : nullptr};
    if (is_imagenet9(whole_->catalog())) tested_ = uncropped(tested_, info.recipe);
    const SharedData shown = add_generated_sets();
    Judge judge = probe ? Judge(HeadClasses()) : Judge(info, tested_->catalog());
    const std::optional<Baseline> baseline = open_baseline(
        (judge.knows_imagenet() && judge.outputs() == 1000 && !judge.merges_outputs()) || is_modelnet40());

    const Pass pass(*model_, *shown,
                    {pooled_layers(info, options_.pooling), /*logits=*/!probe, /*settle_close_calls=*/!probe},
                    context_.pass, context_.runtime);
    Json judged_by = {{"kind", "model"}};
    if (probe) judge = fit_probe(pass.run(*probe->train), reason, judged_by);
    // All that can be wrong with the user's own sets shows before the long part.
    std::map<std::string, Alignment> alignments;
    std::optional<ShapeBias> shape_bias;
    for (const ShiftedSet& set : sets_) {
      if (set.kind == "texture" && is_cue_conflict(set.open()->catalog())) {
        if (shape_bias) throw Error("--shifted", "two of the sets are cue-conflict stimuli", "give one at a time");
        shape_bias.emplace(set.open(), judge);
      } else if (!in_suite(set) && set.is_labelled) {
        alignments[set.name] = align(set, clean, judge, context_.runtime);
      }
    }

    const std::optional<Alignment> suite = examine_suite(clean, judge);

    const SharedRun clean_run = run_on(pass, shown);
    const SharedRun suite_reference = suite ? reference_for(*suite, clean_run, pass) : clean_run;
    Outcomes outcomes;
    DepthGauge gauge(context_.runtime);
    for (const ShiftedSet& set : sets_) {
      if (!in_suite(set) && !alignments.contains(set.name)) continue;
      const Alignment alignment = in_suite(set) ? align(set, clean, judge, context_.runtime) : alignments[set.name];
      notes_.insert(notes_.end(), alignment.notes.begin(), alignment.notes.end());
      const SharedData data = set.is_framed ? uncropped(alignment.data, info.recipe) : alignment.data;
      const SharedRun reference = in_suite(set)   ? suite_reference
                                  : set.is_framed ? reference_for(alignment, clean_run, pass)
                                                  : clean_run;
      const Indices allowed = judge.from_imagenet(set.imagenet_mask);
      const Comparison comparison = compare(reference, run_on(pass, data, set.name), alignment, judge, allowed);
      Outcome& outcome = outcomes.emplace_back(set, comparison, judge, allowed);
      if (is_followed(set, sets_))
        outcome.depth = options_.no_depth ? pictures_alone(comparison) : gauge.measure(comparison);
      outcome.values["estimated_accuracy"] =
          thresholded_share(comparison.clean.predictions, comparison.clean.right, comparison.shifted.predictions);
      if (!set.is_generated && !in_suite(set)) {
        for (const std::string& note : comparison.shifted.run->features.catalog.notes)
          outcome.notes.push_back(set.name + ": " + note);
      }
    }

    const Side all = compare(clean_run, clean_run, {}, judge).clean;
    if (const int64_t lost = clean_run->features.catalog.size() - std::ssize(all.rows); lost > 0)
      notes_.push_back(
          sformat("{} left out of the scores: their classes have no training images.", counted(lost, "image")));
    Result result = describe_clean(all, notes_);
    result.values["head"] = judged_by;
    add_shifts(outcomes, /*is_shown=*/true, result);
    add_corruption_errors(outcomes, setting(), baseline, result);
    for (const ShiftedSet& set : sets_) {
      if (!set.is_labelled)
        add_estimate(set.name, all, pass.run(*sample_of(set), set.name), judge, context_.runtime.seed, result);
    }
    add_estimator_error(outcomes, result);
    if (shape_bias) shape_bias->add(pass.run(*uncropped(shape_bias->conflicts(), info.recipe), "the stimuli"), result);
    if (!options_.no_depth) add_depth(outcomes, context_.runtime, result);
    add_pictures(outcomes, model_, judge, context_.runtime, result);
    result.sections.push_back(skipped_section(clean_run->features.catalog));
    return result;
  }

 private:
  void count_points() {
    points_ = points_taken(*tested_, model_->info().recipe);
    for (const ShiftedSet& set : sets_) {
      if (in_suite(set) && set.condition.corruption->is_for_clouds) require_made_from(points_, set);
    }
    strengths_ = sformat("stored, from {}", counted(points_, "point"));
  }

  /// Whether DGCNN's published errors are of these clouds.
  bool is_modelnet40() const { return modelnet::is_test_set(tested_->catalog()) && points_ == 1024; }

  bool generates_by_request() const {
    return !options_.corruption.names.empty() || !options_.corruption.severities.empty();
  }

  /// Of a set without labels, as many images as --per-class leaves of all the classes.
  SharedData sample_of(const ShiftedSet& set) const {
    const SharedData data = set.open();
    const Selection some = {.per_class = options_.inputs.data_options.selection.per_class *
                                         std::ssize(tested_->catalog().classes)};
    return rows_of(data, some.rows(data->catalog(), context_.runtime.seed));
  }

  Result shape_bias_alone() const {
    const ModelInfo& info = model_->info();
    if (options_.head == "probe" || !options_.train.empty() || !options_.baseline.empty())
      throw Error(whole_->catalog().source, "cue-conflict stimuli take no --head probe, --train or --baseline",
                  "for a probe, give them as --shifted, and clean images as DATA");
    if (info.classes.empty())
      throw Error(info.name, info.why_no_head,
                  "give these images as --shifted, and as DATA clean images to fit a probe to");
    const ShapeBias bias(tested_, Judge(info.classes));
    const Features features = context_.features(*model_, *uncropped(bias.conflicts(), info.recipe), {.logits = true});
    Result result = describe_features(features);
    result.values.update({{"clean", nullptr}, {"head", {{"kind", "model"}}}, {"shifts", Json::array()}});
    bias.add(features, result);
    return result;
  }

  /// Returns the clean images as they are to be run.
  SharedData add_generated_sets() {
    const bool corrupts =
        std::ranges::none_of(sets_, in_suite) && (generates_by_request() || (sets_.empty() && options_.masks.empty()));
    if ((corrupts || !options_.masks.empty()) && tested_->catalog().inputs)
      throw Error(whole_->catalog().source, "its images are normalised tensors, which cannot be corrupted or masked",
                  "give the images themselves, with no transform");
    if (!options_.masks.empty()) {
      if (tested_->catalog().holds_clouds) throw Error("--masks", "point clouds have no background", "leave it out");
      for (const auto& [name, data] :
           background_sets(tested_, options_.masks, !options_.inputs.data_options.no_exif, context_.runtime))
        sets_.push_back(
            {.name = name, .kind = "background", .open = [made = data] { return made; }, .is_generated = true});
    }
    SharedData shown = tested_;
    if (corrupts) {
      const Recipe& recipe = model_->info().recipe;
      shown = held(tested_, recipe, is_tiny);
      std::vector<Condition> conditions = options_.corruption.conditions(recipe.takes_clouds());
      if (recipe.takes_clouds()) conditions = bearable(conditions, points_, recipe, notes_);
      for (const Condition& condition : conditions)
        sets_.push_back(corrupted_set(shown, condition, options_.corruption, context_.runtime.seed));
      recipe.takes_clouds() ? describe_cloud_corruption() : describe_corruption(recipe.input);
    }
    std::set<std::string> names;
    for (const ShiftedSet& set : sets_) {
      if (!names.insert(set.name).second)
        throw Error("--shifted", sformat("two sets are named '{}'", set.name), "give each once, as NAME=DATA");
    }
    return shown;
  }

  void describe_cloud_corruption() {
    const Recipe& recipe = model_->info().recipe;
    strengths_ =
        sformat("ModelNet-C's strengths on {}", recipe.crops ? counted(recipe.input.height, "point") : "all points");
    notes_.push_back(
        sformat("The corruptions were generated with {}. They are not the benchmark's own files.", strengths_));
  }

  void describe_corruption(Size input) {
    const Size own = first_size(*tested_).value_or(input);
    const Size size = is_tiny(own) ? own : input;
    strengths_ = sformat("{}'s strengths and {} JPEG step", is_tiny(size) ? "CIFAR-C" : "ImageNet-C",
                         options_.corruption.takes_jpeg(size) ? "its" : "no");
    const bool has_frost = std::ranges::any_of(
        sets_, [](const ShiftedSet& set) { return set.condition.corruption == find_corruption("frost"); });
    notes_.push_back(
        sformat("The corruptions were generated at {} x {}, {} the model's resize and crop, with {}{}. They are not "
                "the benchmark's own files.",
                size.width, size.height, is_tiny(own) ? "before" : "after", strengths_,
                has_frost ? ", and frost with a drawn texture" : ""));
  }

  Setting setting() const {
    const std::string& up = options_.inputs.data_options.up;
    return {strengths_, sha256(joined(tested_->catalog().names, "\n") + (up == "auto" ? "" : up))};
  }

  std::optional<Baseline> open_baseline(bool is_published_data) const {
    std::vector<Condition> conditions;
    for (const ShiftedSet& set : sets_) {
      if (in_suite(set)) conditions.push_back(set.condition);
    }
    if (!options_.baseline.empty()) return Baseline(options_.baseline, conditions, setting(), is_published_data);
    const bool is_modelnet_c = is_modelnet40() && strengths_.starts_with("stored") &&
                               conditions == CorruptionOptions().conditions(/*of_clouds=*/true);
    if (is_modelnet_c) return Baseline("dgcnn", conditions, setting(), is_published_data);
    return std::nullopt;
  }

  Judge fit_probe(const Features& train, const std::string& reason, Json& values) {
    Judge judge(train);
    values = {{"kind", "probe"}, {"layer", judge.reads()}, {"train_samples", train.catalog.size()}, {"reason", reason}};
    notes_.insert(notes_.begin(),
                  sformat("Accuracy is that of a linear probe on {}, fitted to {} that are not tested on, since {}.",
                          judge.reads(), counted(train.catalog.size(), "clean image"), reason));
    if (!train.catalog.skipped.empty()) notes_.push_back("To fit the probe: " + skipped_note(train.catalog));
    return judge;
  }

  /// The clean images as a stored set shows them.
  SharedRun reference_for(const Alignment& alignment, const SharedRun& usual, const Pass& pass) {
    const std::optional<View> view =
        is_imagenet9(whole_->catalog()) ? std::nullopt : matching_view(alignment, *tested_);
    if (!view) return usual;
    SharedRun& run = viewed_[*view];
    if (!run) run = run_on(pass, uncropped(tested_, model_->info().recipe, *view), "the clean views");
    notes_.push_back(
        sformat("Stored copies of 224 x 224 were not cropped again, and their gaps are from clean images that were {}.",
                view == View::benchmark ? "cropped as ImageNet-C's were" : "squashed to that size"));
    return run;
  }

  /// A stored suite is taken to hold copies, and to frame them, as its mildest set shows. Nothing if there is none.
  std::optional<Alignment> examine_suite(const CleanImages& clean, const Judge& judge) {
    const ShiftedSet* mildest = nullptr;
    const auto harshness = [](const ShiftedSet& set) {
      const bool distorts = contains(Strings{"elastic_transform", "scale", "rotate"}, set.condition.corruption->name);
      return std::pair(distorts, set.condition.severity);
    };
    for (const ShiftedSet& set : sets_) {
      if (in_suite(set) && !set.is_generated && (mildest == nullptr || harshness(set) < harshness(*mildest)))
        mildest = &set;
    }
    if (mildest == nullptr) return std::nullopt;
    Alignment alignment = align(*mildest, clean, judge, context_.runtime);
    for (ShiftedSet& set : sets_) {
      if (in_suite(set) && !alignment.partners.empty()) set.origin = Origin::copies;
    }
    return alignment;
  }

  const ShiftOptions& options_;
  const Context& context_;
  Strings notes_;
  SharedData whole_;
  std::vector<ShiftedSet> sets_;
  std::shared_ptr<const Model> model_;
  SharedData tested_;
  std::map<View, SharedRun> viewed_;
  std::string strengths_ = "stored";
  int64_t points_ = 0;  ///< That the model takes of each clean cloud.
};

}  // namespace

Result survey(const ShiftOptions& options, const Context& context) { return Survey(options, context).run(); }

}  // namespace unseen::shift
