#include "unseen/commands/anomaly/masks.h"
#include "unseen/commands/anomaly/report.h"
#include "unseen/commands/command.h"
#include "unseen/commands/ood/threshold.h"
#include "unseen/commands/ood/tutor.h"
#include "unseen/core/format.h"
#include "unseen/metrics/neighbours.h"
#include "unseen/ops/distances.h"

namespace unseen {
namespace ood {
namespace {

const Strings normal_words = {"good", "normal", "ok"};

/// Each row's mean squared distance to its nearest others, at unit length.
std::vector<double> isolation(const at::Tensor& features, int64_t neighbours, const Runtime& runtime) {
  const ops::Centred centred(unit_rows(features));
  std::vector<double> scores;
  for (const std::vector<Neighbour>& nearest : nearest_rows(centred.rows, centred.rows, neighbours, runtime)) {
    double& score = scores.emplace_back();
    for (const Neighbour& neighbour : nearest)
      score += neighbour.distance * centred.unit * centred.unit / std::ssize(nearest);
  }
  return scores;
}

class AnomalyCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields
        .add("method", &method_,
             "patchcore finds defects, as do the next four, which train; four more find novel images; outliers ranks "
             "one folder")
        .one_of({"patchcore", "deepsvdd", "kdad", "cutpaste", "draem", "knn", "mds", "mahalanobis++", "residual",
                 "outliers"});
    fields.add("normal", &normal_,
               "The classes that are normal; by default good, normal or ok, or the only one in training");
    fields
        .add("test", &test_,
             "Images to score; by default DATA's test split, or its other classes and a fifth of the normal")
        .shown_as("DATA");
    fields.add("masks", &masks_, "Marks the defects in the test images; by default DATA/ground_truth").shown_as("DIR");
    fields.add("variant", &variant_, "Of patchcore: as in anomalib, or in the authors' code")
        .one_of({"anomalib", "original"});
    fields.add("coreset", &coreset_, "The share of the patches that patchcore keeps; by default 0.1").between(0, 1);
    fields.add("neighbours", &neighbours_, "For knn and outliers; by default, to suit the number of images")
        .between(0, 1000);
    fields.add("textures", &textures_, "Images that draem stains the normal ones with; by default it generates noise")
        .shown_as("DATA");
    tutor_.describe(fields);
    threshold_.describe(fields);
    pooling_.describe_with_names(fields);
    fields.at("layers").help =
        "What the method reads; by default those at a half and three quarters of the depth for patchcore, else the "
        "embedding";
    inputs_.describe(fields);
    fields.at("data").help = "An MVTec-style folder, a folder of good images, or any other data";
    fields.at("split").help = "Splits to fit to; by default train";
  }

  Result run(Context& context) const override {
    refuse_idle_options(context.pass);
    tutor_.settle(trains(), context.pass);
    Examiner examiner(context, inputs_.data_options, /*reads_features=*/false);
    Result result = method_ == "outliers" ? rank_folder(examiner, context) : fit_and_test(examiner, context);
    result.run["data"] = inputs_.data;
    result.sections.push_back(examiner.skipped());
    result.drop_repeated_notes();
    return result;
  }

 private:
  bool has_patches() const { return method_ == "patchcore"; }

  bool finds_defects() const { return method_ != "outliers" && find_detector(method_)->needs.defects; }
  bool trains() const { return finds_defects() && !has_patches(); }

  void refuse_idle_options(const PassOptions& pass) const {
    const bool ranks = method_ == "outliers";
    const std::map<std::string, bool> is_idle = {
        {"--masks", !has_patches() && method_ != "draem" && !masks_.empty()},
        {"--textures", method_ != "draem" && !textures_.empty()},
        {"--layers", trains() && !pooling_.layers.empty()},
        {"--freeze", method_ == "kdad" && !tutor_.training.freeze.empty()},
        {"--train-norms", method_ == "kdad" && tutor_.train_norms},
        {"--blocks", trains() && pooling_.blocks},
        {"--variant", !has_patches() && variant_ != "anomalib"},
        {"--coreset", !has_patches() && !std::isnan(coreset_)},
        {"--pool", finds_defects() && pooling_.pool != "auto"},
        {"--neighbours", method_ != "knn" && !ranks && neighbours_ > 0},
        {"--test", ranks && !test_.empty()},
        {"--calibration", ranks && !threshold_.calibration.empty()},
        {"--false-alarm-rate", ranks && !std::isnan(threshold_.false_alarm_rate)}};
    for (const auto& [option, idle] : is_idle) {
      if (idle)
        throw Error(option, sformat("it has no effect on --method {}", method_),
                    "leave it out, or choose another method");
    }
    if (!has_patches() && pooling_.layers.size() > 1) throw Error("--layers", method_ + " reads one layer", "name one");
    if (has_patches() && pass.precision == "bf16")
      throw Error("--precision bf16", "patchcore runs in fp32", "leave the option out");
    threshold_.rate();
  }

  /// A crop would hide the defects at the edge, so those who seek them see the whole image unless the user says
  /// otherwise.
  std::shared_ptr<Model> open_model(const Part& part, const Context& context) const {
    if (part.catalog().holds_clouds)
      throw Error(inputs_.data, "defects are sought only in pictures", "use `unseen ood` for point clouds");
    std::shared_ptr<Model> model = context.model(inputs_, *part.data);
    const ModelOptions& given = inputs_.model_options;
    if (!finds_defects() || !given.size.empty() || given.resize != "checkpoint" || part.catalog().inputs) return model;
    Recipe recipe = model->info().recipe;
    constexpr int64_t side = 256;
    if (folded(model->info().architecture).find("resnet") != std::string::npos && recipe.input == Size{224, 224})
      recipe.input = {side, side};
    recipe.squash = recipe.input;
    recipe.shorter_side = 0;
    recipe.crops = false;
    recipe.filter = Filter::bilinear;
    Inputs whole = inputs_;
    whole.model_options.recipe = recipe;
    model.reset();
    return context.model(whole, *part.data);
  }

  Lens lens_of(const Model& model) const {
    Lens lens = {&model, pooling_.pool};
    for (const PooledLayer& layer : pooled_layers(model.info(), pooling_)) {
      if (!has_patches() || layer.info().layout != Layout::vector) lens.layers.push_back(layer.info().name);
    }
    if (lens.layers.empty() || lens.layers.size() < std::set(pooling_.layers.begin(), pooling_.layers.end()).size())
      throw Error(model.info().name, "patchcore needs layers of maps or tokens",
                  "name such layers in --layers, or use --method knn");
    const size_t last = lens.layers.size() - 1;
    if (pooling_.layers.empty())
      lens.layers =
          has_patches() ? Strings{lens.layers[last / 2], lens.layers[last * 3 / 4]} : Strings{lens.layers[last]};
    lens.layers.erase(std::ranges::unique(lens.layers).begin(), lens.layers.end());
    lens.embedding = lens.layers.back();
    return lens;
  }

  /// Among the classes of the training set and the test set; empty if nothing says which they are.
  Strings normal_classes(const Part& train, const std::optional<Part>& test) const {
    Catalog both = {.source = inputs_.data, .classes = classes_of_both(train, test)};
    Strings wanted = normal_words;
    if (train.classes().size() == 1 && method_ != "outliers") wanted.push_back(folded(train.classes().front()));
    if (!normal_.empty()) {
      wanted = gathered(both.classes, both.find_classes(normal_, "--normal"));
      std::ranges::transform(wanted, wanted.begin(), folded);
    }
    std::erase_if(both.classes, [&](const std::string& name) { return !contains(wanted, folded(name)); });
    return both.classes;
  }

  static std::vector<bool> anomalous_among(const Examples& set, const Strings& normal) {
    const Catalog& catalog = set.features->catalog;
    if (normal.empty() || catalog.classes.empty()) return {};
    std::vector<bool> is_anomalous(set.size());
    for (int64_t i = 0; i < set.size(); ++i)
      is_anomalous[i] = !contains(normal, catalog.classes[catalog.labels[set.rows[i]]]);
    return is_anomalous;
  }

  Result start_result(const Examiner& examiner, const std::string& detail) const {
    Result result = examiner.describe(
        sformat("{} on {}: {}", short_path(examiner.origin().value("model", "")), short_path(inputs_.data), detail));
    result.values.update({{"method", method_}, {"image_auroc", nullptr}, {"pixel_auroc", nullptr}, {"aupro", nullptr}});
    return result;
  }

  Result rank_folder(Examiner& examiner, const Context& context) const {
    const Part all = examiner.open("", inputs_.data, Role::judging);
    const Strings normal = normal_classes(all, std::nullopt);
    const std::shared_ptr<Model> model = open_model(all, context);
    const Lens lens = lens_of(*model);
    examiner.prepare(*model, all, request_for({}, lens, lens.layers), context.pass);
    Inspection inspection = {method_, examiner.examine(all)};
    const int64_t count = inspection.set.size();
    const int64_t neighbours = neighbours_ > 0 ? neighbours_ : std::clamp<int64_t>(count / 10, 1, 50);
    if (count < std::max<int64_t>(neighbours + 1, 3))
      throw Error(inputs_.data,
                  sformat("it has {}, which is too few to compare each with {}", counted(count, "image"),
                          counted(neighbours, "other")),
                  "give more");
    inspection.scores = isolation(inspection.set.column(lens.embedding), neighbours, context.runtime);
    inspection.is_anomalous = anomalous_among(inspection.set, normal);
    Result result = start_result(examiner, counted(count, "image") + ", each against the others");
    result.title = "Which images are the odd ones?";
    result.values.update({{"layers", lens.layers}, {"setting", {{"k", neighbours}}}});
    result.verdict =
        sformat("The oddest image is {}.", inspection.set.name(most_unusual(inspection.scores, 1).front()));
    add_inspection(inspection, context.runtime, result);
    return result;
  }

  /// Leaves only the normal images in `train`. Without a test set, the others and a fifth of those become one.
  void divide(Part& train, std::optional<Part>& test, const Strings& normal, Examiner& examiner, uint64_t seed) const {
    const Strings classes = train.classes();
    Part others = {"test"};
    if (!classes.empty()) {
      others = train;
      train = others.take_classes("train", normal);
    }
    if (train.size() == 0)
      throw Error(inputs_.data,
                  sformat("it is not clear which of its classes to fit to are normal: {}", listed(classes)),
                  "name them with --normal; or, to rank odd images, use --method outliers");
    if (test) return test->drop_copies(train, examiner.notes());
    if (others.size() == 0) return;
    const Part spared = train.hold_out("test", train.size() / 5, seed);
    others.name = spared.name;
    others.drop_copies(train, examiner.notes());
    others.rows.insert(others.rows.end(), spared.rows.begin(), spared.rows.end());
    std::ranges::sort(others.rows);
    test = {others.name, others.data, nullptr, others.rows};
    examiner.notes().emplace_back(
        "There is no test set, so the other classes and a fifth of the normal images serve as one.");
  }

  Overrides overrides() const {
    Overrides overrides = {{"patchcore", {{"original", {variant_ == "original" ? 1.0 : 0.0}}}}};
    if (!std::isnan(coreset_)) overrides["patchcore"]["coreset"] = {coreset_};
    if (neighbours_ > 0) overrides["knn"]["k"] = {static_cast<double>(neighbours_)};
    return overrides;
  }

  Graduate teach(Entrant& entrant, const Material& material, Examiner& examiner, const Context& context) const {
    Tutor tutor(tutor_, inputs_, *material.lens.model, *material.train.data, context);
    const Examples textures =
        textures_.empty() ? Examples() : examiner.examine(examiner.open("textures", textures_, Role::exposure));
    tutor.plan(material, /*keeps_head=*/false).others = textures;
    tutor.enrol(entrant, {}, /*searches=*/false);
    return tutor.train(entrant);
  }

  Result fit_and_test(Examiner& examiner, const Context& context) const {
    const Runtime& runtime = context.runtime;
    Part train = examiner.open("train", inputs_.data, Role::training);
    std::optional<Part> test =
        test_.empty() ? examiner.open_test_split(train) : examiner.open("test", test_, Role::testing);
    const Strings normal = normal_classes(train, test);
    divide(train, test, normal, examiner, runtime.seed);
    const Part held_out = threshold_.calibration_part(train, test ? &*test : nullptr, normal, examiner, runtime.seed);
    if (!masks_.empty() && !fs::is_directory(masks_))
      throw Error(masks_, "there is no such folder", "give the folder of masks");

    if (!masks_.empty() && (!test || test->classes().empty()))
      throw Error("--masks", "there are no test images in classes for it to mark",
                  "give --test a folder for the good images, and one for each defect");

    const std::shared_ptr<Model> model = open_model(train, context);
    Material material = {lens_of(*model)};
    std::vector<Entrant> entrants = {{find_detector(method_), material.lens.embedding}};
    if (entrants.front().detector->needs.pictures && train.catalog().inputs)
      throw Error("--method " + method_, "it needs the images themselves, not prepared tensors",
                  "give the images, with no transform");
    examiner.prepare(*model, train,
                     finds_defects() ? std::nullopt : std::optional(request_for(entrants, material.lens, {})),
                     context.pass);
    material.train = examiner.examine(train);
    if (!has_patches() && material.train.size() < 2)
      throw Error(inputs_.data, "there are too few normal images to fit to", "give 50 or more");
    std::optional<Graduate> graduate;
    if (trains()) {
      graduate = teach(entrants.front(), material, examiner, context);
    } else {
      entrants.front().make_grid(has_patches() ? Sizes{material.train.size()} : material.sizes(material.lens.embedding),
                                 overrides(), /*searches=*/false);
    }
    const Lens& lens = graduate ? graduate->material.lens : material.lens;
    fit_all(entrants, graduate ? graduate->material : material, runtime);
    const auto score = [&](const Examples& set, const char* task, NamedTensors* extras = nullptr) {
      return set.size() == 0 ? std::vector<double>()
                             : to_vector<double>(score_all(entrants, set, lens, runtime, task, extras).front());
    };
    const Examples calibration = examiner.examine(held_out);
    SavedDetector saved = {entrants.front(),
                           material.lens,
                           {},
                           calibration_of(calibration, score(calibration, "Calibrating"), runtime.seed),
                           threshold_.rate(),
                           examiner.origin()};
    Inspection inspection = {method_, test ? examiner.examine(*test) : Examples()};
    NamedTensors extras;
    inspection.scores = score(inspection.set, "Scoring the test images", &extras);
    if (extras.contains("maps"))
      inspection.maps.emplace(extras["maps"], model->info().recipe, saved.entrant.settings.front());
    saved.entrant.scorer = entrants.front().scorer = nullptr;
    model->info().require_unchanged();
    saved.normal = normal;
    saved.fitted = train.keys;
    tie_to_model(saved, inputs_, material.train, context);

    const Json record = graduate ? graduate->record : Json();
    Result result = start_result(examiner, sformat("{}, fitted to {}",
                                                   has_patches() ? sformat("patchcore ({} variant)", variant_)
                                                                 : name_with_variant(method_, record),
                                                   counted(material.train.size(), "normal image")));
    result.title = !finds_defects()                   ? "Which images are novel?"
                   : has_patches() || inspection.maps ? "Where are the defects?"
                                                      : "Which images have defects?";
    result.values.update({{"variant", has_patches() ? Json(variant_) : Json()},
                          {"layers", trains() ? Strings() : material.lens.layers},
                          {"setting", saved.entrant.settings.front()},
                          {"normal", normal},
                          {"training", record},
                          {"training_images", material.train.size()}});
    result.values["calibration"] = calibration.size() > 0 ? calibration.features->catalog.names : Strings();
    if (graduate) {
      result.notes.push_back(sformat("{} of training took {}, and the loss went from {:.3g} to {:.3g}.",
                                     counted(record["steps"], "step"), duration(record["seconds"]),
                                     record["first_loss"].get<double>(), record["last_loss"].get<double>()));
    }
    inspection.threshold = add_detector(saved, threshold_, context, result);
    result.verdict = context.out.empty()
                         ? "The detector is fitted; --out saves it."
                         : sformat("The detector is in {}, for `unseen detect`.", (context.out / "detector").string());
    if (!test) return result;
    inspection.is_anomalous = anomalous_among(inspection.set, normal);
    if (inspection.is_anomalous.empty() && !test->classes().empty())
      result.notes.emplace_back(
          "There is no AUROC, since nothing says which test images are normal; --normal names their classes.");
    add_pixel_figures(inspection, model->info().recipe, context, result);
    add_inspection(inspection, runtime, result);
    return result;
  }

  void add_pixel_figures(const Inspection& inspection, const Recipe& recipe, const Context& context,
                         Result& result) const {
    const std::string folder = masks_.empty() ? masks_beside(test_.empty() ? inputs_.data : test_) : masks_;
    if (!inspection.maps || folder.empty() || !contains(inspection.is_anomalous, true)) return;
    const Localisation found =
        localise(*inspection.maps, inspection.set, inspection.is_anomalous, folder, recipe, context, result.notes);
    if (std::isnan(found.pixel_auroc)) return;
    result.values.update({{"pixel_auroc", found.pixel_auroc}, {"aupro", found.aupro}});
    result.highlights = {{"Pixel AUROC", sformat("{:.3f}", found.pixel_auroc), "all pixels together"},
                         {"AUPRO", sformat("{:.3f}", found.aupro), "each defect counts alike"}};
    const Table table = {.reach = Reach::terminal,
                         .columns = {{"", "pixel AUROC", Style::real}, {"", "AUPRO", Style::real}},
                         .rows = {{{found.pixel_auroc}, {found.aupro}}}};
    result.sections.push_back({.blocks = {table}});
  }

  Inputs inputs_;
  std::string method_ = "patchcore";
  Strings normal_;
  std::string test_;
  std::string masks_;
  std::string variant_ = "anomalib";
  double coreset_ = NAN;
  int64_t neighbours_ = 0;
  std::string textures_;
  TutorOptions tutor_;
  ThresholdOptions threshold_;
  PoolOptions pooling_;
};

}  // namespace
}  // namespace ood

CommandInfo anomaly_command() {
  Strings files = {"classes.csv",      "images.csv",     "skipped.csv",
                   "maps.safetensors", "charts/roc.svg", "charts/scores.svg"};
  files.insert(files.end(), ood::detector_files.begin(), ood::detector_files.end());
  return {.name = "anomaly",
          .summary = "Find defects and novel images from normal ones alone, or the odd ones in a folder",
          .example = "unseen anomaly timm/wide_resnet50_2.racm_in1k mvtec/bottle --out bottle/",
          .files = files,
          .make = make_command<ood::AnomalyCommand>};
}

}  // namespace unseen
