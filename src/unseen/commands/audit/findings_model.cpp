#include "unseen/commands/audit/findings.h"
#include "unseen/core/format.h"

namespace unseen::audit {
namespace {

using Level = Finding::Level;

constexpr int64_t few = 20;  ///< Images, below which a figure is only a hint.

std::string range_of(const Json& interval) { return Rate{0, interval}.range(); }
std::string points(double fraction) { return sformat("{:.1f} points", 100 * fraction); }
std::string text_of(const Json& value) { return value; }

const Json& named(const Json& items, const Json& name) {
  return *std::ranges::find(items, name, [](const Json& item) { return item["name"]; });
}

class Writer {
 public:
  Writer(const Dossier& dossier, const Analyses& analyses)
      : dossier_(dossier), analyses_(analyses), typed_(analyses, dossier), scores_(dossier["accuracy"]) {}

  Finding accuracy() const {
    const int64_t images = scores_["samples"];
    const bool is_probe = !dossier_.why_probe.empty();
    std::string evidence = sformat("{} of {}.", with_commas(std::llround(scores_["accuracy"].get<double>() * images)),
                                   counted(images, "image"));
    if (is_probe) {
      evidence += sformat(" Since {}, a linear classifier (a probe) was fitted to its features, on {}.",
                          dossier_.why_probe, counted(analyses_.sample("train").size(), "other image"));
    }
    if (!scores_["subset"].is_null()) {
      evidence += sformat(" It chooses from {}; choosing only from the {} here, it is right on {}.",
                          counted(scores_["outputs"], "class"), with_commas(std::ssize(scores_["classes"])),
                          percent(scores_["subset"]["accuracy"]));
    }
    const Json& weakest = *std::ranges::min_element(scores_["per_class"], {},
                                                    [](const Json& item) { return item["interval"][1].get<double>(); });
    if (weakest["interval"][1] < scores_["accuracy"]) {
      evidence += sformat(" It is weakest on {}, at {} ({}).", text_of(weakest["class"]), percent(weakest["accuracy"]),
                          range_of(weakest["interval"]));
    }
    const Indices sizes = labels_of(analyses_.sample("test")).class_sizes();
    const double guessing =
        static_cast<double>(std::ranges::max(sizes)) / static_cast<double>(analyses_.sample("test").size());
    const bool is_poor = sizes.size() > 1 && scores_["interval"][0] <= guessing;
    const bool may_know = !is_probe && !contains(Strings{"test", "val"}, analyses_.sample("test").split);
    return {"accuracy",
            !is_poor                                           ? Level::fact
            : scores_["accuracy"] <= guessing && images >= few ? Level::problem
                                                               : Level::check,
            sformat("{} right on {} of {}{}.", is_probe ? "With a classifier added, it is" : "It is",
                    percent(scores_["accuracy"]), counted(images, "test image"),
                    is_poor ? sformat(", which may be no better than always naming the largest class ({})",
                                      percent(guessing))
                            : ""),
            evidence,
            sformat("On more images like these, expect {} (95% interval).{}", range_of(scores_["interval"]),
                    may_know ? " If it was trained on these very images, expect less." : ""),
            typed_.evaluate()};
  }

  Finding calibration() const {
    const Json& own = scores_["calibration"];
    const double excess = own["excess"];
    const bool is_off = own["error"] > own["chance_error"] && scores_["samples"] >= few;
    const std::string whose = dossier_.why_probe.empty() ? "Its" : "The added classifier's";
    const std::string text =
        whose + (!is_off ? " confidence matches how often it is right, as far as these images can show."
                 : 2 * std::abs(excess) < own["error"] ? " confidence is too high on some images and too low on others."
                 : excess > 0 ? " confidence is too high: it is right less often than it claims."
                              : " confidence is too low: it is right more often than it claims.");
    return {"calibration",
            is_off && own["error"] > 0.05 ? Level::check : Level::fact,
            text,
            sformat("It claims {} on average, and is right on {}. At a given confidence, the two differ by {} on "
                    "average (the expected calibration error).",
                    percent(own["confidence"]), percent(scores_["accuracy"]), points(own["error"])),
            sformat("On this many images, chance alone would give up to {}.", points(own["chance_error"])),
            typed_.evaluate()};
  }

  Finding labels() const {
    const Json& suspects = scores_["suspects"];
    const Json& first = suspects.front();
    return {
        "labels",
        Level::check,
        sformat("{} may have the wrong label.", counted(std::ssize(suspects), "image")),
        sformat("For each, the model finds another class over 100 times as likely as the label. The clearest case is "
                "{}, which it takes for {}. The report shows them, and the result lists them as suspects.",
                text_of(first["path"]), text_of(first["predicted_name"])),
        sformat("The model may be the one that is wrong, so look at them. Only the {} that were tested are checked.",
                counted(scores_["samples"], "image")),
        typed_.evaluate()};
  }

  Finding layer() const {
    const Json& layers = dossier_["layers"];
    const std::string explore = typed_("layers", {"--out", "layers/"});
    const std::string sample =
        sformat("{} in {}", counted(layers["samples"], "image"), counted(std::ssize(layers["classes"]), "class"));
    if (!layers["beats_chance"]) {
      return {"layer",
              Level::check,
              "No layer separates the classes clearly better than chance.",
              dossier_.results.at("layers").verdict,
              sformat("This rests on {}.", sample),
              explore};
    }
    const std::string best = layers["best_layer"];
    const std::string enough = sufficient_layer(layers)["name"];
    const double saved = 1 - sufficient_layer(layers)["compute"].get<double>();
    const auto score = [&](const std::string& name) { return percent(named(layers["layers"], name)["knn"], 0); };
    std::string text = sformat("{} separates the classes best", best == embedding_name ? "The last layer" : best);
    text += saved < 0.01 ? ", and no earlier one was shown to do as well."
            : enough == best
                ? sformat(". Reaching it takes {} less arithmetic than the whole network.", percent(saved, 0))
                : sformat(". {} does about as well, with {} less arithmetic than the whole network.", enough,
                          percent(saved, 0));
    std::string evidence = sformat("At {}, {} of an image's nearest neighbours are of its class", best, score(best));
    if (enough != best) evidence += sformat("; at {}, {}", enough, score(enough));
    if (const std::string last = layers["layers"].back()["name"]; last != best)
      evidence += sformat("; at the last layer, {}", score(last));
    evidence += '.';
    if (dossier_.has("cut"))
      evidence += sformat(" Cut at {}, the model is {} smaller, and needs a new head.", enough,
                          percent(dossier_["cut"]["saved"]["size"], 0));
    if (dossier_.left_out.contains("cut")) evidence += sformat(" `unseen cut` cannot export this model at {}.", enough);
    const int64_t rivals = std::ssize(layers["tied_layers"]) - 1;
    return {"layer",
            Level::fact,
            text,
            evidence,
            sformat("On {}, {}. The 95% interval of its score is {}.", sample,
                    rivals == 0 ? "it clearly beats every other layer"
                                : sformat("its lead over {} could be chance", counted(rivals, "other layer")),
                    range_of(named(layers["layers"], best)["knn_interval"])),
            dossier_.has("cut") ? typed_("cut", {"--layer", enough, "--out", "smaller/"}) : explore};
  }

  Finding corruptions() const {
    const Json& values = dossier_["corruptions"];
    const Json& errors = values["corruption"];
    std::vector<Json> order = errors["corruptions"];
    std::ranges::stable_sort(order, std::greater(), [](const Json& item) { return item["error"].get<double>(); });
    const auto said = [](const Json& item) {
      return sformat("{} ({})", replaced(item["name"], "_", " "), percent(1 - item["error"].get<double>(), 0));
    };
    const auto accuracies = [](const Json& item) {
      return item["interval"].is_null()
                 ? "not known"
                 : Rate{0, {1 - item["interval"][1].get<double>(), 1 - item["interval"][0].get<double>()}}.range();
    };
    std::set<std::string> levels;
    for (const Json& set : values["shifts"]) levels.insert(dump_json(set["severity"]));
    const double clean = values["clean"]["accuracy"];
    Strings harmful;
    for (const Json& item : std::span(order).first(3)) {
      if (1 - item["error"].get<double>() < clean - 1e-9) harmful.push_back(said(item));
    }
    const int64_t images = values["clean"]["samples"];
    return {
        "corruptions",
        Level::fact,
        harmful.empty()
            ? sformat("No kind of damage lowered its accuracy on a sample of {}.", counted(images, "image"))
            : sformat(
                  "Degrading a sample of the images takes its accuracy on them from {} to {}. It is lowest under {}.",
                  percent(clean, 0), percent(1 - errors["mean_error"].get<double>(), 0), listed(harmful)),
        sformat("{}, each with {} kinds of {}, at severity {} of 5.", counted(images, "test image"), order.size(),
                analyses_.pools.data->catalog().holds_clouds ? "moved, lost and added points"
                                                             : "noise, blur, weather and digital damage",
                listed({levels.begin(), levels.end()})),
        images < few
            ? "So few images give only a hint; a longer --budget takes more."
            : sformat(
                  "The 95% interval is {} for the mean and {} for the worst, so kinds that are close may swap places.",
                  accuracies(errors), accuracies(order[0])),
        typed_.classifying("shift", {"--corruptions", text_of(order[0]["name"]), "--out", "shift/"})};
  }

  Finding detector() const {
    const Json& compared = dossier_["detectors"];
    const bool has_outliers = analyses_.held_out.empty();
    const Json& kept = dossier_[dossier_.has("threshold") ? "threshold" : "detectors"];
    const bool has_threshold = (has_outliers || dossier_.has("threshold")) && !kept["threshold"].is_null();
    const Rate auroc = auroc_of(dossier_);
    const bool is_weak = auroc.interval.low <= 0.5;
    const std::string name = compared["chosen"];
    const Json& caught = compared["sets"].back()["flagged"];
    const std::string advice =
        !has_threshold
            ? ". There were too few images to set its threshold."
            : sformat(", with the threshold {:.4g}. It flags about {} of normal images{}.",
                      kept["threshold"].get<double>(), percent(kept["false_alarm_rate"], 0),
                      caught.is_null() ? "" : sformat(", and caught {} of the unknown ones here", percent(caught, 0)));
    const std::string evidence = sformat(
        "{} Of {}, this one did best. It goes by {}, and ranks an unknown image as more unusual than a known one {} of "
        "the time (AUROC).{}",
        has_outliers ? "Your outliers were the unknown images."
                     : sformat("To stand in for unknown images, {} ({}) {} hidden from the detectors.",
                               counted(std::ssize(analyses_.held_out), "class"), listed(analyses_.held_out, 3),
                               analyses_.held_out.size() > 1 ? "were" : "was"),
        counted(std::ssize(compared["detectors"]), "detector"),
        contains(Strings{"knn", "mds", "rmds"}, name) ? "an image's distance from the known ones"
                                                      : "how sure the classifier is",
        percent(auroc.value), dossier_.has("threshold") ? " It was then fitted again to all the classes." : "");
    const bool may_know = dossier_.why_probe.empty() && analyses_.pools.train.size() == 0;

    Strings further = {has_outliers ? "--near" : "--unseen",
                       has_outliers ? "outliers=" + analyses_.options.outliers : joined(analyses_.held_out, ",")};
    further.insert(further.end(), {"--out", "ood/"});
    return {
        "detector",
        is_weak ? Level::check : Level::fact,
        is_weak ? sformat("No detector of unknown inputs was shown to beat chance; the best was {}.", name)
                : sformat("To catch unknown inputs, use the {} detector{}", name, advice),
        evidence,
        sformat("The 95% interval of the AUROC is {}.{}{}", auroc.range(),
                may_know ? " If the model was trained on these images, it will flag more normal ones." : "",
                has_outliers ? "" : " Real unknown inputs may be easier or harder; --outliers DATA tries your own."),
        has_threshold && !is_weak && kept.contains("detector")
            ? command_line({"detect", text_of(kept["detector"]), "NEW_IMAGES/"})
            : typed_("ood", further)};
  }

  Finding gap(const Json& set) const {
    const Interval gap = set["gap_interval"];
    const std::string name = set["name"];
    return {"shift",
            gap.low > 0 ? Level::check : Level::fact,
            gap.low > 0    ? sformat("On {} its accuracy falls from {} to {}.", name, percent(set["clean_accuracy"], 0),
                                     percent(set["accuracy"], 0))
            : gap.high < 0 ? sformat("On {} it gains {} of accuracy.", name, points(-set["gap"].get<double>()))
                           : sformat("On {} no change in its accuracy could be shown.", name),
            sformat("It is right on {} of {} there, and on {} of the test images {}.", percent(set["accuracy"]),
                    counted(set["samples"], "image"), percent(set["clean_accuracy"]),
                    set["paired"] ? "that they are copies of" : "of the same classes"),
            sformat("The loss is {}, with a 95% interval of {:.1f} to {}.", points(set["gap"]), 100 * gap.low,
                    points(gap.high)),
            shift_command(name, {})};
  }

  Finding estimate(const Json& set) const {
    const std::string name = set["name"];
    const Json& clean = dossier_["shifts"]["clean"];
    std::string doubt = "How far off it can be was not measured.";
    if (dossier_.has("corruptions")) {
      const Json& error = dossier_["corruptions"]["estimator"];
      doubt = sformat(
          "On {} of your own images under each corruption, such estimates were off by {} on average and by {} at most.",
          with_commas(dossier_["corruptions"]["clean"]["samples"]), points(error["mean_error"]),
          points(error["largest_error"]));
    }
    double unusual = 0;
    for (const Json& judged : dossier_.has("threshold") ? dossier_["threshold"]["sets"] : Json::array()) {
      if (text_of(judged["name"]) == "shifted " + name && !judged["flagged"].is_null()) unusual = judged["flagged"];
    }
    const bool is_strange = unusual > 0.2;
    return {"estimate",
            is_strange || set["interval"][1] < clean["interval"][0] ? Level::check : Level::fact,
            sformat("On {}, which has no labels, its accuracy is estimated at {}, against {} on the test images.{}",
                    name, percent(set["estimated_accuracy"], 0), percent(clean["accuracy"], 0),
                    is_strange ? sformat(" But the detector flags {} of them as unusual, so it may be far lower.",
                                         percent(unusual, 0))
                               : ""),
            sformat("The estimate is from how confident the model is on {} (average thresholded confidence). It "
                    "presumes that they are of the same classes.",
                    counted(set["samples"], "image")),
            sformat("{} Sampling alone allows {}.", doubt, range_of(set["interval"])),
            shift_command(name, {"--corruptions", "all", "--severities", "3"})};
  }

 private:
  std::string shift_command(const std::string& name, Strings further) const {
    const auto set = std::ranges::find(analyses_.pools.shifted, name, [](const auto& item) { return item.first.name; });
    further.insert(further.begin(), {"--shifted", name + "=" + set->first.source});
    further.insert(further.end(), {"--out", "shift/"});
    return typed_.classifying("shift", further);
  }

  const Dossier& dossier_;
  const Analyses& analyses_;
  Typed typed_;
  const Json& scores_;
};

}  // namespace

Rate auroc_of(const Dossier& dossier) {
  const Json& chosen = named(dossier["detectors"]["detectors"], dossier["detectors"]["chosen"]);
  return {chosen["auroc"], chosen["auroc_interval"]};
}

std::vector<Finding> findings_on(const Dossier& dossier, const Analyses& analyses) {
  const Writer write(dossier, analyses);
  std::vector<Finding> findings;
  findings.push_back(write.accuracy());
  if (dossier.has("shifts")) {
    for (const Json& set : dossier["shifts"]["shifts"]) findings.push_back(write.gap(set));
    for (const Json& set : dossier["shifts"].value("estimates", Json::array())) findings.push_back(write.estimate(set));
  }
  findings.push_back(write.calibration());
  if (dossier.has("corruptions")) findings.push_back(write.corruptions());
  if (dossier.has("layers")) findings.push_back(write.layer());
  if (dossier.has("detectors")) findings.push_back(write.detector());
  if (!dossier["accuracy"]["suspects"].empty()) findings.push_back(write.labels());
  return findings;
}

}  // namespace unseen::audit
