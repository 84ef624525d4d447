#include "unseen/commands/command.h"
#include "unseen/commands/ood/class_groups.h"
#include "unseen/commands/ood/classifier.h"
#include "unseen/commands/ood/report.h"
#include "unseen/core/format.h"
#include "unseen/detectors/network.h"

namespace unseen {
namespace ood {
namespace {

/// The options, checked for what needs no file, and with DATA as --train.
OodOptions checked(OodOptions options, PassOptions& pass) {
  if (!options.inputs.data.empty() && !options.train.empty())
    throw Error("--train", "DATA means the same", "give one of the two");
  if (options.train.empty()) options.train = options.inputs.data;
  if (options.train.empty())
    throw Error("", "--train is missing",
                "run `unseen ood MODEL --train DATA --near NAME=DATA`; without MODEL, give files of features");
  if (options.near.empty() && options.far.empty() && options.unseen.empty()) {
    throw Error("", "there are no outliers to compare detectors on",
                "give --near or --far NAME=DATA, or hold out classes with --unseen a,b; `unseen anomaly` needs none");
  }
  if (Strings& classes = options.inputs.data_options.selection.classes; !classes.empty())
    classes.insert(classes.end(), options.unseen.begin(), options.unseen.end());
  options.threshold.rate();
  const Lineup lineup(options.detectors);
  if (!options.outliers.empty() && !lineup.any_needs(&Needs::exposure))
    throw Error("--outliers", "none of these detectors trains on outliers",
                "leave it out, or name oe, mcd or udg in --detectors; outliers to score are --near and --far");
  if (!options.class_groups.empty() && !lineup.any_needs(&Needs::groups))
    throw Error("--class-groups", "only mos uses them", "leave it out, or name mos in --detectors");
  options.tutor.settle(lineup.trains(), pass);
  return options;
}

/// Whether the model's weights have changed since the features were saved, as far as their logits show.
bool has_other_head(const Features& saved, const Model& model) {
  if (!saved.logits.defined() || saved.layers.back().name != embedding_name) return false;
  constexpr int64_t rows = 64;
  return !gives_logits(model.head(), saved.layers.back().values.slice(0, 0, rows), saved.logits.slice(0, 0, rows),
                       1e-3);
}

/// One comparison, from the options to the Result.
class OodRun {
 public:
  OodRun(const OodOptions& options, const Context& context)
      : options_(options),
        context_(context),
        overrides_(parse_overrides(options.settings)),
        lineup_(options.detectors),
        has_images_(!options.inputs.model.empty() && fs::path(options.train).extension() != ".safetensors"),
        examiner_(context, options.inputs.data_options, !has_images_),
        protocol_(options, examiner_, context.runtime.seed) {}

  Result operator()() {
    const ModelInfo info = has_images_ ? open_model() : describe_saved();
    Classifier classifier(info, protocol_, options_.head);
    Means means = {.images = has_images_,
                   .maps = has_images_ && !spatial_layers(material_.lens).empty(),
                   .logits = classifier.kind() != "none",
                   .text = classifier.kind() == "model" && !info.head_text.empty() && model_->head().weight.defined(),
                   .labels = protocol_.train.classes().size() > 1,
                   .exposure = !options_.outliers.empty(),
                   .groups = !options_.class_groups.empty(),
                   .pictures = !protocol_.train.catalog().inputs,
                   .square = info.recipe.input.height == info.recipe.input.width,
                   .clouds = info.recipe.takes_clouds()};
    lineup_.narrow(means, examiner_.notes());
    for (const std::string& name : keys_of(overrides_)) {
      if (!contains(lineup_.chosen, find_detector(name)))
        throw Error("--settings", name + " is not among the detectors that run", "name it in --detectors");
    }
    if (!changed_options(options_.corruption).empty()) corrupt();
    if (lineup_.any_needs(&Needs::groups)) groups_.emplace(options_.class_groups, protocol_.train.classes());
    if (lineup_.trains())
      tutor_ = std::make_unique<Tutor>(options_.tutor, options_.inputs, *model_, *protocol_.train.data, context_);
    if (has_images_) {
      const bool keeps_all = !options_.no_depth || lineup_.any_needs(&Needs::layers);
      const Lens& lens = material_.lens;
      PassRequest request = request_for(entrants(), lens, keeps_all ? lens.layers : Strings{lens.embedding});
      request.logits = classifier.kind() == "model";
      examiner_.prepare(*model_, protocol_.train, request, context_.pass);
    }
    examine(classifier);

    const Reader train = {material_.train, material_.lens, material_.lens.embedding};
    means.logits = material_.lens.head.size() > 0;
    means.weights = material_.lens.head.is_linear();
    means.labels = material_.classes.size() > 1 && means.labels;
    means.positive = train.sample(1000, 0).h.min().item<double>() >= 0;
    lineup_.narrow(means, examiner_.notes());
    compare(classifier);
    return report(classifier);
  }

 private:
  const std::string& layer() const { return options_.layer.empty() ? material_.lens.embedding : options_.layer; }

  ModelInfo open_model() {
    model_ = context_.model(options_.inputs, *protocol_.train.data);
    Lens& lens = material_.lens;
    lens = {model_.get(), options_.pooling.pool};
    for (const PooledLayer& pooled : pooled_layers(model_->info(), options_.pooling))
      lens.layers.push_back(pooled.info().name);
    lens.embedding = lens.layers.back();
    model_->info().layer(layer(), "--layer");
    return model_->info();
  }

  /// As much of a model as saved features show, or the model itself if it is given and they are its own.
  ModelInfo describe_saved() {
    const Features& train = *protocol_.train.saved;
    DataOptions reading = options_.inputs.data_options;
    reading.selection = {};
    Json idle = changed_options(reading);
    idle.update(changed_options(options_.pooling));
    if (!idle.empty())
      throw Error(Field{idle.begin().key()}.flag(), "it has no effect on features that are already saved",
                  "give it to `unseen features`");
    Lens& lens = material_.lens;
    ModelInfo info = {.name = options_.train, .why_no_head = "the features come with no logits"};
    for (const LayerFeatures& saved : train.layers) info.layers.push_back({lens.layers.emplace_back(saved.name)});
    lens.embedding = lens.layers.back();
    lens.pool = train.origin.value("pool", "auto");
    info.layer(layer(), "--layer");
    bool has_logits = train.logits.defined();
    const auto admit = [&](const Features& other) {
      require_alike(other, train.origin, train.layers);
      if (has_same_prompts(other.origin, train.origin)) return;
      has_logits = false;
      info.why_no_head =
          "the files' logits are for different classes (give `unseen features` the same --labels for each)";
    };
    for (const std::vector<Kind<Part>>* parts : {&protocol_.choosing, &protocol_.scored}) {
      for (const Kind<Part>& part : *parts) admit(*part.set.saved);
    }
    admit(*protocol_.calibration.saved);
    if (has_logits)
      info.classes =
          options_.inputs.model_options.head_classes(train.logits.size(1)).value_or(HeadClasses(train.logits.size(1)));
    if (options_.inputs.model.empty()) return info;

    model_ = context_.load(context_.checkpoint(options_.inputs),
                           {.named_classes = train.origin.value("prompted_classes", Strings())});
    const ModelInfo& own = model_->info();
    if (short_path(train.origin.value("model", "")) != short_path(own.name) ||
        train.origin.value("preprocessing", "") != own.recipe.describe() || has_other_head(train, *model_)) {
      throw Error(options_.train,
                  sformat("`unseen features` did not make it with {} as it is now, and these options", own.name),
                  "give MODEL as it was given there, or leave it out");
    }
    lens.model = model_.get();
    if (has_logits) info.classes = own.classes;
    return info;
  }

  void corrupt() {
    if (!has_images_ || protocol_.train.catalog().inputs)
      throw Error("--corruptions", "it needs the images themselves", "give those, or corrupted ones as --covariate");
    protocol_.corrupt(options_.corruption, model_->info().recipe, context_.runtime.seed);
  }

  std::vector<Entrant> entrants() const {
    std::vector<Entrant> all;
    all.reserve(lineup_.chosen.size());
    for (const Detector* detector : lineup_.chosen)
      all.push_back({detector, detector->suits_any_layer() ? layer() : material_.lens.embedding});
    return all;
  }

  void examine(Classifier& classifier) {
    material_.train = examiner_.examine(protocol_.train);
    classifier.fit(material_, model_ ? model_->head() : ops::Affine(), context_.runtime, examiner_.notes());
    found_.calibration = examiner_.examine(protocol_.calibration);
    for (const auto& [parts, sets] :
         {std::pair(&protocol_.choosing, &found_.choosing), {&protocol_.scored, &found_.scored}}) {
      for (const Kind<Part>& part : *parts) {
        Examples set = examiner_.examine(part.set);
        if (!part.is_outlier()) set.labels = classifier.labels_of(set);
        sets->push_back({part.kind, part.name, set, part.is_copy});
      }
    }
    material_.validation = found_.choosing.front().set;
    for (const Kind<Examples>& part : found_.choosing) {
      if (part.is_outlier()) material_.outliers.push_back(part.set);
    }
    judge_classes();
  }

  /// Fills in which in-distribution images are classified correctly.
  void judge_classes() {
    const auto has_labels = [](const Kind<Examples>& part) { return part.is_outlier() || !part.set.labels.empty(); };
    if (material_.lens.head.size() == 0 || !std::ranges::all_of(found_.scored, has_labels)) return;
    std::set<std::string> missing;
    const std::set<int64_t> trained(material_.train.labels.begin(), material_.train.labels.end());
    for (const Kind<Examples>& part : found_.scored) {
      if (part.is_outlier()) break;
      const Catalog& catalog = part.set.features->catalog;
      const Reader reader = {part.set, material_.lens};
      const at::Tensor right =
          reader.map(context_.runtime, "", [](const Rows& rows) { return rows.z.argmax(1) == rows.labels(); });
      std::ranges::copy(to_vector<double>(right), std::back_inserter(found_.right));
      for (int64_t i = 0; i < part.set.size() && !trained.empty(); ++i) {
        if (!trained.contains(part.set.labels[i])) missing.insert(catalog.classes[catalog.labels[part.set.rows[i]]]);
      }
    }
    if (missing.empty()) return;
    examiner_.notes().push_back(
        sformat("These classes count as in-distribution, but no image of theirs is fitted to: {}. If they are "
                "outliers, name them in --unseen.",
                listed({missing.begin(), missing.end()}, 5)));
  }

  void compare(const Classifier& classifier) {
    std::vector<Entrant> untrained;
    std::vector<Entrant> trained;
    for (const Entrant& entrant : entrants())
      (entrant.detector->training != nullptr ? trained : untrained).push_back(entrant);
    if (tutor_) {
      Course& course = tutor_->plan(material_, /*keeps_head=*/classifier.kind() == "model");
      course.others = examiner_.examine(protocol_.exposure, /*only_screens=*/true);
      if (course.classes.size() < material_.classes.size()) {
        examiner_.notes().push_back(sformat(
            "The detectors that train choose among {}, and the others among {}, so their accuracies do not compare.",
            counted(course.class_count(), "class"), with_commas(std::ssize(material_.classes))));
      }
      if (groups_) course.groups = groups_->of(course, examiner_.notes());
      for (Entrant& entrant : trained) tutor_->enrol(entrant, overrides_, /*searches=*/true);
    }
    found_.add(std::move(untrained), material_, overrides_, context_.runtime, examiner_.notes());
    for (Entrant& entrant : trained) {
      const Graduate graduate = tutor_->train(entrant);
      found_.add({std::move(entrant)}, graduate.material, overrides_, context_.runtime, examiner_.notes());
      found_.outcomes.back().training = graduate.record;
    }
    if (!options_.no_depth && material_.lens.layers.size() > 1)
      found_.depth = compare_layers(found_, material_, overrides_, context_.runtime);
  }

  /// A model finds the images that it was trained on more usual than new ones, so a threshold from them would not hold.
  Calibration calibration(const Classifier& classifier) {
    const uint64_t seed = context_.runtime.seed;
    Calibration held_out = calibration_of(found_.calibration, found_.calibration_scores, seed);
    if (!classifier.knows_classes() || !options_.threshold.calibration.empty() || held_out.size() == 0) return held_out;
    if (protocol_.tests_on_train) {
      examiner_.notes().emplace_back(
          "If the model was trained on these images, the figures flatter it and the threshold is too low: give others "
          "as --test.");
      return held_out;
    }
    Calibration test = calibration_of(found_.scored.front().set, found_.outcomes[found_.chosen].scored.front(), seed);
    const auto n = static_cast<double>(held_out.size());
    const auto m = static_cast<double>(test.size());
    const double deviations =
        (Roc(held_out.scores(), test.scores()).rates().front() - 0.5) / std::sqrt((n + m + 1) / (12 * n * m));
    if (deviations < 1.645) return held_out;  // Mann and Whitney's test, one-sided at 5%.
    examiner_.notes().emplace_back(
        "The training images score as more usual than the test images, as they do if the model has learned them. So "
        "the threshold is set on "
        "the test images, which took no part in any choice, and the share of those that it flags proves nothing. "
        "--calibration names others.");
    return test;
  }

  Result report(const Classifier& classifier) {
    SavedDetector saved = {
        found_.entrants[found_.chosen], material_.lens,    material_.classes, calibration(classifier),
        options_.threshold.rate(),      examiner_.origin()};
    saved.normal = protocol_.classes;
    saved.fitted = protocol_.train.keys;
    std::ranges::copy(protocol_.choosing.front().set.keys, std::back_inserter(saved.fitted));
    tie_to_model(saved, options_.inputs, material_.train, context_);
    const std::string model = short_path(examiner_.origin().value("model", ""));
    Result result = examiner_.describe(
        sformat("{}{}: {}, fitted to {}", model.empty() ? "" : model + " on ", short_path(options_.train),
                counted(std::ssize(found_.entrants), "detector"), counted(material_.train.size(), "image")));
    result.title = "Which detector catches unknown inputs?";
    result.values.update({{"classes", protocol_.classes},
                          {"head", classifier.kind()},
                          {"training_images", material_.train.size()},
                          {"validation_images", material_.validation.size()}});
    add_ranking(found_, context_.runtime, result);
    add_chosen(found_, add_detector(saved, options_.threshold, context_, result), context_.runtime, result);
    add_training(found_, result);
    add_depth(found_, result);
    add_left_out(lineup_, result);
    result.sections.push_back(examiner_.skipped());
    result.drop_repeated_notes();
    return result;
  }

  const OodOptions& options_;
  const Context& context_;
  Overrides overrides_;
  Lineup lineup_;
  bool has_images_;
  std::shared_ptr<Model> model_;
  Examiner examiner_;
  Protocol protocol_;
  Material material_;
  std::optional<ClassGroups> groups_;
  std::unique_ptr<Tutor> tutor_;
  Comparison found_;
};

class OodCommand final : public Command {
 public:
  void describe(Fields& fields) override { options_.describe(fields); }
  Result run(Context& context) const override { return OodRun(checked(options_, context.pass), context)(); }

 private:
  OodOptions options_;
};

}  // namespace
}  // namespace ood

CommandInfo ood_command() {
  Strings files = {"ranking.csv",         "near.csv",       "far.csv",           "sets.csv",
                   "flagged.csv",         "training.csv",   "layers.csv",        "scores.csv",
                   "skipped.csv",         "charts/roc.svg", "charts/scores.svg", "charts/depth-near.svg",
                   "charts/depth-far.svg"};
  files.insert(files.end(), ood::detector_files.begin(), ood::detector_files.end());
  return {.name = "ood",
          .summary = "Compare detectors of unknown inputs, and save the best",
          .example = "unseen ood facebook/dinov2-small --train photos/ --unseen fox,wolf --out ood/",
          .files = files,
          .make = make_command<ood::OodCommand>};
}

}  // namespace unseen
