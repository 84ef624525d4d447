#include "unseen/commands/audit/baseline.h"

#include <numbers>

#include "unseen/commands/audit/findings.h"
#include "unseen/commands/audit/measures.h"
#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/formats/table.h"
#include "unseen/metrics/sign_flip.h"

namespace unseen::audit {
namespace {

/// One figure, against the baseline's.
struct Test {
  std::string name;
  double before = 0;
  double now = 0;
  Interval change;
  int64_t images = 0;
  bool has_changed = true;
  double chance = 1;  ///< Of so large a fall, if nothing had changed.
};

Test test_of(const std::string& name, const Paired& paired, uint64_t seed) {
  const std::vector<double>& now = paired.answers[0];
  const std::vector<double>& before = paired.answers[1];
  std::vector<double> changes(now.size());
  std::ranges::transform(now, before, changes.begin(),
                         [](double a, double b) { return std::round((a - b) * 1e9) / 1e9; });
  // With a few groups, such as sites, no fall would ever be significant.
  constexpr int64_t fewest_groups = 20;
  const Labels units = paired.labels.group_count < fewest_groups ? Labels(paired.labels.classes) : paired.labels;
  return {name,
          mean_of(before).value,
          mean_of(now).value,
          paired_difference(now, before, units).interval,
          units.size(),
          std::ranges::count(changes, 0) < units.size(),
          chance_of_fall(changes, units, seed)};
}

/// Only the two intervals are known, so it is as if the images were others.
Test test_of(const Rate& before, const Rate& now) {
  const Rate change = difference(now, before);
  const double deviations = 1.96 * change.value / std::max(change.interval.high - change.value, 1e-9);
  return {"the detector's AUROC",
          before.value,
          now.value,
          change.interval,
          0,
          change.value != 0,
          std::erfc(-deviations / std::numbers::sqrt2) / 2};
}

std::string outliers_of(const Analyses& analyses) {
  return sha256(
      joined(analyses.pools.outliers.size() > 0 ? analyses.sample("outliers").names : analyses.held_out, "\n"));
}

std::string summary_of(const Test& test) {
  if (!test.has_changed) return sformat("{} is unchanged, at {}", test.name, percent(test.now));
  return sformat("{} went from {} to {} (95% interval of the change: {:+.1f} to {:+.1f} points)", test.name,
                 percent(test.before), percent(test.now), 100 * test.change.low, 100 * test.change.high);
}

}  // namespace

Json record_of(const Dossier& dossier, const Analyses& analyses) {
  Json record = {{"name", dossier.model},
                 {"head", dossier.why_probe.empty() ? "model" : "probe"},
                 {"accuracy", dossier["accuracy"]["accuracy"]},
                 {"interval", dossier["accuracy"]["interval"]},
                 {"left_out", dossier.left_out}};
  if (dossier.has("detectors")) {
    const Rate auroc = auroc_of(dossier);
    record["detection"] = {{"auroc", auroc.value}, {"interval", auroc.interval}, {"outliers", outliers_of(analyses)}};
  }
  for (const Measure& measure : measures_of(dossier, analyses)) {
    Json& answers = record["answers"].emplace_back(Json{{"name", measure.name}, {"paths", keys_of(measure.answers)}});
    for (const auto& [path, answer] : measure.answers) answers["right"].push_back(std::round(answer * 1e12) / 1e12);
  }
  return record;
}

Baseline::Baseline(const std::string& typed, const fs::path& out)
    : file_(fs::is_directory(typed) ? fs::path(typed) / "result.json" : fs::path(typed)) {
  constexpr const char* remedy = "give the result.json, or the --json output, of an earlier audit";
  const ParsedJson saved = parse_json_object(read_text(file_), file_, remedy);
  if (std::error_code absent; !out.empty() && fs::equivalent(file_, out / "result.json", absent))
    throw Error(file_, "this run would replace it, so that a regression would pass the next time",
                "choose another --out");
  try {
    if (saved.at("command") != "audit") throw Error(file_, "it is not a result of `unseen audit`", remedy);
    if (saved.at("format_version").get<int>() > 1)
      throw Error(file_, "a later release of unseen wrote it", "upgrade unseen");
    if (saved.at("models").size() != 1)
      throw Error(file_, "it is an audit of several models", "give an audit of the one to compare with");
    const ParsedJson& model = saved.at("models").at(0);
    model_ = short_path(model.at("name"));
    is_probe_ = model.at("head") == "probe";
    seed_ = saved.at("run").at("seed");
    for (const auto& [name, count] : saved.at("sizes").items()) {
      if (count != 0) sizes_.push_back(sformat("{}={}", name, count.get<int64_t>()));
    }
    for (const ParsedJson& measure : model.at("answers")) {
      ByImage& answers = answers_[measure.at("name")];
      for (size_t i = 0; const std::string path : measure.at("paths")) {
        const double answer = answers[path] = measure.at("right").at(i++);
        if (answer < 0 || answer > 1) throw damaged_file(file_);
      }
    }
    if (answers_[plain_accuracy].empty()) throw damaged_file(file_);
    if (model.contains("detection")) {
      const ParsedJson& detection = model["detection"];
      auroc_ = {detection.at("auroc"), {detection.at("interval").at(0), detection.at("interval").at(1)}};
      outliers_ = detection.at("outliers");
    }
  } catch (const ParsedJson::exception&) {
    throw Error(file_, "it is not a result of `unseen audit`", remedy);
  }
}

void Baseline::require_comparable(const Analyses& analyses) const {
  for (const Dossier& dossier : analyses.dossiers) {
    if (is_probe_ && dossier.why_probe.empty())
      throw Error(file_, sformat("a probe classified there, and {} has a head of its own", dossier.title),
                  "give --head probe");
    if (!is_probe_ && !dossier.why_probe.empty()) {
      throw Error(dossier.model,
                  sformat("the baseline was judged by its own head, and this cannot be, since {}", dossier.why_probe),
                  "give it the same classes, or audit the baseline again with --head probe");
    }
  }
  Strings missing = keys_of(answers_);
  for (const char* own : {plain_accuracy, corrupted_accuracy}) std::erase(missing, own);
  for (const auto& [named, pool] : analyses.pools.shifted) std::erase(missing, stored(accuracy_on(named.name)));
  if (!missing.empty())
    throw Error(file_, sformat("it has the {}, which this audit would not measure", listed(missing)),
                "give the same --shifted NAME=DATA");

  const Catalog& tested = analyses.sample("test");
  const ByImage& theirs = answers_.at(plain_accuracy);
  const int64_t shared =
      std::ranges::count_if(tested.names, [&](const auto& name) { return theirs.contains(stored(name)); });
  if (2 * shared > std::min(std::ssize(theirs), tested.size())) return;
  throw Error(file_,
              sformat("it tested {}, of which this audit would test only {}", counted(std::ssize(theirs), "image"),
                      with_commas(shared)),
              "give the same DATA and --split, or audit the old model again on these images");
}

void Baseline::judge(const Analyses& analyses, const Sizes& sizes, Result& result) const {
  Table table = {.id = "baseline",
                 .caption = "The p-value is the chance of so large a fall, if nothing had changed.",
                 .columns = {{"model", "model"},
                             {"measure", "measure"},
                             {"samples", "images in both", Style::count},
                             {"before", "baseline", Style::percent},
                             {"now", "now", Style::percent},
                             {"change", "change in points", Style::points},
                             {"p_value", "p-value", Style::real},
                             {"regressed", "regressed"}}};
  for (const Dossier& dossier : analyses.dossiers) {
    std::vector<Test> tests;
    for (const Measure& measure : measures_of(dossier, analyses)) {
      const bool is_alike = measure.name != corrupted_accuracy || sizes.severities == this->sizes().severities;
      const auto theirs = answers_.find(stored(measure.name));
      const ByImage none;
      const Paired paired(measure, {theirs != answers_.end() && is_alike ? &theirs->second : &none},
                          /*are_stored=*/true);
      if (paired.labels.size() > 0) {
        tests.push_back(test_of(measure.name, paired, analyses.context().runtime.seed));
      } else {
        result.notes.push_back(
            sformat("The {} is not compared: the baseline did not measure it on these images.", measure.name));
      }
    }
    if (auroc_ && dossier.has("detectors") && outliers_ == outliers_of(analyses))
      tests.push_back(test_of(*auroc_, auroc_of(dossier)));
    else if (auroc_)
      result.notes.emplace_back("The detectors are not compared: this audit has none, or has other outliers.");

    Strings all;
    Strings fallen;
    for (const Test& test : tests) {
      const bool fell = test.chance * static_cast<double>(tests.size()) < usual_alpha;
      all.push_back(summary_of(test));
      if (fell) fallen.push_back(test.name);
      table.rows.push_back({{dossier.title},
                            {test.name},
                            {test.images > 0 ? Json(test.images) : Json()},
                            {test.before},
                            {test.now},
                            {test.now - test.before, test.change},
                            {test.chance},
                            {fell}});
      result.values["baseline"].push_back(table.record(table.rows.back()));
    }
    result.fails = result.fails || !fallen.empty();
    result.findings.push_back(
        {.kind = fallen.empty() ? "baseline" : "regression",
         .level = fallen.empty() ? Finding::Level::fact : Finding::Level::problem,
         .text = fallen.empty() ? sformat("It is not measurably worse than the baseline, {}.", model_)
                                : sformat("It is worse than the baseline, {}, in {}.", model_, listed(fallen)),
         .evidence = sformat("On the same images, {}.", joined(all, "; ")),
         .uncertainty = fallen.empty() ? "A small fall could have gone unnoticed on this many images."
                                       : "A model that is no worse fails these tests in at most one audit in 20.",
         .command = Typed(analyses, dossier).evaluate(),
         .model = analyses.dossiers.size() > 1 ? dossier.title : ""});
  }
  result.sections.push_back({"Against the baseline", "", {table}});
}

}  // namespace unseen::audit
