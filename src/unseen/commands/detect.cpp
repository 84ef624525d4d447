#include "unseen/commands/command.h"
#include "unseen/commands/ood/heat_maps.h"
#include "unseen/commands/ood/threshold.h"
#include "unseen/core/format.h"
#include "unseen/data/listing.h"
#include "unseen/detectors/trained/pupil.h"
#include "unseen/features/precision_check.h"
#include "unseen/formats/npy.h"

namespace unseen {
namespace ood {
namespace {

/// Images to judge, and what stands before their names in their paths.
struct Input {
  Part part;
  std::string prefix;
};

/// An npy file may also be an array of images, or of clouds.
bool is_one_sample(const fs::path& path, bool of_clouds) {
  if (folded(path.extension().string()) != ".npy") return has_sample_extension(path.native());
  return of_clouds && fs::is_regular_file(path) && read_npy(map_file(path), path).dim() == 2;
}

Part part_of_files(const Strings& paths, const DataOptions& reading, uint64_t seed) {
  Listing listing;
  for (const std::string& path : std::set(paths.begin(), paths.end())) listing.entries.push_back({path});
  listing.read = [upright = !reading.no_exif](const Entry& entry) { return read_image(entry.name, upright); };
  const SharedData data = open_dataset(listing, "the files", reading, seed);
  return {"", data, nullptr, first_indices(data->catalog().size())};
}

/// What was found in one Input.
struct Judged {
  Examples set;
  std::string prefix;
  std::vector<double> scores;
  Indices outputs;  ///< That the head predicts, if there is one.
  std::optional<HeatMaps> maps;
  std::vector<double> computed;  ///< The share of the network that ran, if it stops early.
};

std::vector<Block> most_unusual_pictures(const std::vector<Judged>& judged, double threshold, const Runtime& runtime) {
  constexpr int64_t most = 24;
  if (!judged.front().set.data) return {};
  std::vector<double> scores;
  std::vector<std::pair<const Judged*, int64_t>> places;
  for (const Judged& part : judged) {
    for (const int64_t place : most_unusual(part.scores, most)) {
      scores.push_back(part.scores[place]);
      places.emplace_back(&part, place);
    }
  }
  Gallery gallery = {.is_large = judged.front().maps.has_value()};
  for (const auto& [part, place] : gathered(places, most_unusual(scores, most)))
    gallery.items.push_back(gallery_of(part->set, {place}, part->scores, threshold, part->maps, runtime).items.front());
  return {gallery};
}

/// Every file, if none can be decoded; or else nothing.
std::vector<Skipped> all_unreadable(const Dataset& files) {
  std::vector<Skipped> faults;
  for (int64_t row = 0; row < files.catalog().size(); ++row) {
    try {
      files.load(row);
      return {};
    } catch (const Error& error) {
      faults.push_back({files.catalog().names[row], error.cause()});
    }
  }
  return faults;
}

class DetectCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("detector", &detector_, "The folder that `unseen ood` or `unseen anomaly` saved")
        .shown_as("DIR")
        .positional()
        .required();
    fields.add("paths", &paths_, "Image files, folders, lists or arrays; every image in them is judged").positional();
    threshold_.describe(fields);
    fields.at("false_alarm_rate").help =
        "The share of normal images that may be flagged; by default the detector's own";
    fields.at("calibration").help = "Normal images to set the threshold on, in place of the detector's own";
    fields.add("model", &model_, "The detector's model, if it has moved or is a torch module").shown_as("MODEL");
    fields.add("features", &features_, "Saved features in place of PATHS").shown_as("FILE");
  }

  Result run(Context& context) const override {
    if (paths_.empty() == features_.empty())
      throw Error("", paths_.empty() ? "PATHS is missing" : "there are both PATHS and --features",
                  "run `unseen detect DETECTOR PATH...`, or `unseen detect DETECTOR --features FILE`");
    if (!features_.empty() && !model_.empty()) throw Error("--model", "saved features need none", "leave it out");
    SavedDetector saved = SavedDetector::load(detector_);
    if (features_.empty() && !saved.model.recipe) {
      throw Error(detector_, "it was fitted to saved features, with no MODEL",
                  "give --features in place of images, or fit it with MODEL");
    }
    const double rate = threshold_.rate(saved.false_alarm_rate);
    const DataOptions reading = {.no_exif = saved.no_exif, .up = saved.up};
    *context.has_clouds = saved.model.recipe.value_or(Recipe()).takes_clouds();
    Examiner examiner(context, reading, !features_.empty());
    const std::vector<Input> inputs = open_inputs(examiner, reading, context);
    std::optional<Part> fresh;
    if (!threshold_.calibration.empty()) {
      fresh = examiner.open("calibration", threshold_.calibration, Role::validation);
      fresh->keep_known(saved.normal, examiner.notes());
      fresh->drop_copies({.name = "the detector's training set", .keys = saved.fitted}, examiner.notes());
    }
    const int64_t normal_images = fresh ? fresh->units() : saved.calibration.size();
    if (normal_images < Calibration::images_needed(rate)) throw too_few_images(normal_images, rate);

    const std::shared_ptr<Model> model = features_.empty() ? open_model(saved, inputs.front().part, context) : nullptr;
    std::optional<Pupil> pupil;
    if (const Detector& detector = *saved.entrant.detector;
        model && detector.training != nullptr && detector.runs_alone()) {
      pupil.emplace(context.checkpoint(inputs_of(saved.model)), context.runtime.device);
      pupil->restore(saved.entrant.state, detector_);
      saved.lens = pupil->lens();
    }
    if (model) prepare(saved, inputs.front().part, examiner, context);
    if (!model && !saved.entrant.detector->reads_only_features())
      throw Error("--features", sformat("{} needs the images themselves", saved.entrant.detector->name),
                  "give those as PATHS");
    saved.entrant.scorer = saved.entrant.detector->scorer(saved.entrant.state, saved.lens);
    if (fresh) {
      const Judged normal = judge({*fresh}, saved, examiner, context.runtime);
      saved.calibration = calibration_of(normal.set, normal.scores, context.runtime.seed);
    }
    if (!saved.calibration.can_promise(rate)) throw too_few_images(saved.calibration.size(), rate);
    std::vector<Judged> judged(inputs.size());
    std::ranges::transform(inputs, judged.begin(),
                           [&](const Input& input) { return judge(input, saved, examiner, context.runtime); });
    return report(judged, saved, rate, examiner, context.runtime);
  }

 private:
  std::vector<Input> open_inputs(Examiner& examiner, const DataOptions& reading, const Context& context) const {
    if (!features_.empty()) return {{examiner.open(short_path(features_), features_, Role::judging)}};
    std::vector<Input> inputs;
    Strings files;
    for (const std::string& path : paths_) {
      if (is_one_sample(path, *context.has_clouds) && !fs::is_directory(path)) {
        if (!fs::exists(path)) throw Error(path, "there is no such file", "check its path");
        files.push_back(path);
      } else {
        inputs.push_back({examiner.open(short_path(path), path, Role::judging), fs::is_directory(path)
                                                                                    ? (fs::path(path) / "").string()
                                                                                : paths_.size() > 1 ? path + ": "
                                                                                                    : ""});
      }
    }
    if (files.empty()) return inputs;
    const Part loose = part_of_files(files, reading, context.runtime.seed);
    const Catalog lost = {.skipped = inputs.empty() || context.pass.strict ? std::vector<Skipped>()
                                                                           : all_unreadable(*loose.data)};
    examiner.record(lost, "");
    if (lost.skipped.empty()) inputs.insert(inputs.begin(), {loose});
    return inputs;
  }

  Inputs inputs_of(const ModelTie& tie) const {
    if (model_.empty() && tie.name.empty())
      throw Error(detector_, "it was fitted with a torch module", "give that module, or its checkpoint, as --model");
    if (model_.empty() && fs::path(tie.name).is_absolute() && !fs::exists(tie.name))
      throw Error(tie.name, "the detector's model is no longer there", "say where it is with --model");
    Inputs inputs = {.model = model_.empty() ? tie.name : model_};
    if (model_.empty() || fs::is_regular_file(inputs.model))
      inputs.model_options = {.arch = tie.arch, .state_key = tie.state_key};
    if (!tie.labels.empty()) inputs.model_options.labels = dump_json(tie.labels);
    inputs.model_options.recipe = tie.recipe;
    return inputs;
  }

  std::shared_ptr<Model> open_model(SavedDetector& saved, const Part& first, const Context& context) const {
    const Inputs inputs = inputs_of(saved.model);
    require_same_preparation(saved, first);
    std::shared_ptr<Model> model = context.model(inputs, *first.data);
    saved.lens.model = model.get();
    saved.require_same_model(context.runtime);
    return model;
  }

  static void require_same_preparation(const SavedDetector& saved, const Part& part) {
    if (part.saved && saved.lens.head.size() > 0 && !saved.lens.head.is_linear() &&
        !has_same_prompts(part.saved->origin, saved.origin))
      throw Error(part.catalog().source, "its logits are for other classes than the detector's",
                  "give `unseen features` the same --labels");
    if (part.saved) return require_alike(*part.saved, saved.origin, {});
    if (part.catalog().inputs.has_value() == saved.model.takes_inputs) return;
    throw Error(
        part.catalog().source,
        saved.model.takes_inputs ? "the detector was fitted to tensors that your own code prepared"
                                 : "it holds prepared tensors, and the detector prepares images itself",
        saved.model.takes_inputs ? "give a data set with the same transform" : "give the images, with no transform");
  }

  /// At the precision that the threshold was set at, where this machine has it.
  static void prepare(const SavedDetector& saved, const Part& first, Examiner& examiner, const Context& context) {
    PassOptions options = context.pass;
    const bool was_bf16 = saved.origin.value("precision", "") == "bf16";
    if (options.precision == "auto")
      options.precision = was_bf16 && offers_bf16(saved.lens.model->info().device) ? "bf16" : "fp32";
    const bool has_pass = !saved.entrant.detector->runs_alone();
    if (!has_pass && context.pass.precision == "bf16")
      throw Error("--precision bf16", saved.entrant.detector->name + " scores in fp32", "leave the option out");
    examiner.prepare(*saved.lens.model, first,
                     has_pass ? std::optional(request_for({saved.entrant}, saved.lens, {})) : std::nullopt, options);
  }

  static Judged judge(const Input& input, const SavedDetector& saved, Examiner& examiner, const Runtime& runtime) {
    require_same_preparation(saved, input.part);
    Judged judged = {examiner.examine(input.part), input.prefix};
    for (const auto& [layer, width] : saved.widths) {
      if (judged.set.column(layer).size(1) != width)
        throw Error(input.part.catalog().source,
                    sformat("its '{}' is not of width {}, as the detector's was", layer, width),
                    "give features of the same model");
    }
    NamedTensors extras;
    judged.scores = to_vector<double>(
        score_all(std::span(&saved.entrant, 1), judged.set, saved.lens, runtime, "Judging", &extras).front());
    if (extras.contains("maps"))
      judged.maps.emplace(extras["maps"], saved.lens.model->info().recipe, saved.entrant.settings.front());
    if (extras.contains("computed")) judged.computed = to_vector<double>(extras["computed"]);
    if (extras.contains("classes")) judged.outputs = to_vector<int64_t>(extras["classes"]);
    if (saved.lens.head.size() > 0)
      judged.outputs = to_vector<int64_t>(
          Reader{judged.set, saved.lens}.map(runtime, "", [](const Rows& rows) { return rows.z.argmax(1); }));
    return judged;
  }

  Result report(const std::vector<Judged>& judged, const SavedDetector& saved, double rate, const Examiner& examiner,
                const Runtime& runtime) const {
    const double threshold = saved.calibration.threshold(rate);
    const std::string& name = saved.entrant.detector->name;
    Result result = examiner.describe(sformat("{} from {}", name, short_path(detector_)));
    result.title = "Which of these images are unusual?";
    result.values.update({{"method", name},
                          {"threshold", threshold},
                          {"false_alarm_rate", rate},
                          {"calibration_images", saved.calibration.size()}});
    Table table = {.id = "images", .reach = Reach::everywhere};
    table.caption =
        "The p-value is the share of normal images that score as high, and so the least false-alarm rate that flags "
        "the image.";
    table.columns = {{"path", "image"},
                     {"score", "score", Style::real},
                     {"p_value", "p-value", Style::real},
                     {"flagged", "flagged"}};
    if (!saved.classes.empty()) table.columns.push_back({"class", "likeliest class"});
    if (!judged.front().computed.empty()) table.columns.push_back({"computed", "computed", Style::percent});
    std::vector<double> scores;
    for (const Judged& part : judged) {
      for (int64_t i = 0; i < part.set.size(); ++i) {
        const double score = scores.emplace_back(part.scores[i]);
        table.rows.push_back(
            {{part.prefix + part.set.name(i)}, {score}, {saved.calibration.p_value(score)}, {score > threshold}});
        if (!saved.classes.empty()) table.rows.back().push_back({saved.classes[part.outputs[i]]});
        if (!part.computed.empty()) table.rows.back().push_back({part.computed[i]});
        result.values["images"].push_back(table.record(table.rows.back()));
      }
    }
    table.rows = gathered(table.rows, most_unusual(scores, std::ssize(scores)));
    const int64_t flagged = std::ranges::count_if(scores, [&](double score) { return score > threshold; });
    result.values["flagged"] = flagged;
    result.verdict = sformat("Flagged {} of {}, at a false-alarm rate of {:g}%.", with_commas(flagged),
                             counted(std::ssize(scores), "image"), 100 * rate);
    result.highlights = {
        {"Flagged", with_commas(flagged), "of " + counted(std::ssize(scores), "image")},
        {"Threshold", sformat("{:.4g}", threshold), "set on " + counted(saved.calibration.size(), "normal image")}};
    const std::string then = saved.origin.value("precision", "");
    const std::string now = result.run.value("precision", then);
    if (now != then && !then.empty() && !saved.entrant.detector->runs_alone() && threshold_.calibration.empty())
      result.notes.push_back(sformat(
          "The threshold was set in {} and this run is in {}, which moves scores a little; --calibration sets it anew.",
          then, now));
    result.sections.push_back({"The most unusual images"});
    result.sections.back().later = [judged, threshold, runtime] {
      return most_unusual_pictures(judged, threshold, runtime);
    };
    result.sections.push_back({"Every image", "", {table}});
    result.sections.push_back(examiner.skipped());
    return result;
  }

  std::string detector_;
  Strings paths_;
  ThresholdOptions threshold_;
  std::string model_;
  std::string features_;
};

}  // namespace
}  // namespace ood

CommandInfo detect_command() {
  return {.name = "detect",
          .summary = "Judge new images with a saved detector",
          .example = "unseen detect ood/detector new/ --false-alarm-rate 0.01",
          .files = {"images.csv", "skipped.csv"},
          .make = make_command<ood::DetectCommand>};
}

}  // namespace unseen
