#include "unseen/commands/audit/comparison.h"

#include "unseen/commands/audit/findings.h"
#include "unseen/core/digest.h"
#include "unseen/core/format.h"
#include "unseen/formats/table.h"
#include "unseen/metrics/confidence.h"

namespace unseen::audit {
namespace {

constexpr const char* plain_accuracy = "accuracy";
constexpr const char* corrupted_accuracy = "accuracy under corruption";

/// As a saved result spells it.
std::string stored(const std::string& name) { return Json::parse(dump_json(name)); }

/// The answers of several models on the images that all of them have.
struct Paired {
  Paired(const Measure& first, const std::vector<const ByImage*>& others, bool are_stored)
      : answers(1 + others.size()) {
    Indices rows;
    for (const auto& [name, answer] : first.answers) {
      const std::string key = are_stored ? stored(name) : name;
      if (!std::ranges::all_of(others, [&](const ByImage* other) { return other->contains(key); })) continue;
      rows.push_back(first.images->row_of(name));
      answers[0].push_back(answer);
      for (size_t i = 0; i < others.size(); ++i) answers[i + 1].push_back(others[i]->at(key));
    }
    labels = labels_of(*first.images).subset(rows);
  }

  std::vector<std::vector<double>> answers;
  Labels labels = Labels({});
};

/// One figure, against the baseline's.
struct Test {
  std::string name;
  double before = 0;
  double now = 0;
  Interval change;
  int64_t images = 0;
  double chance = 1;  ///< Of so large a fall, if nothing had changed.
};

Test test_of(const std::string& name, const Paired& paired, uint64_t seed) {
  const std::vector<double>& now = paired.answers[0];
  const std::vector<double>& before = paired.answers[1];
  std::vector<double> changes(now.size());
  std::ranges::transform(now, before, changes.begin(), std::minus());
  return {name,
          mean_of(before).value,
          mean_of(now).value,
          paired_difference(now, before, paired.labels).interval,
          paired.labels.size(),
          chance_of_fall(changes, paired.labels, seed)};
}

/// Only the two intervals are known, so it is as if the images were others.
Test test_of(const Rate& before, const Rate& now) {
  const Rate change = difference(now, before);
  const double deviations = 1.96 * change.value / std::max(change.interval.high - change.value, 1e-9);
  return {
      "the detector's AUROC", before.value, now.value, change.interval, 0, std::erfc(-deviations / std::sqrt(2)) / 2};
}

std::string outliers_of(const Analyses& analyses) {
  return sha256(
      joined(analyses.pools.outliers.size() > 0 ? analyses.sample("outliers").names : analyses.held_out, "\n"));
}

std::string summary_of(const Test& test) {
  return sformat("{} went from {} to {} (a change of {:+.1f} to {:+.1f} points)", test.name, percent(test.before),
                 percent(test.now), 100 * test.change.low, 100 * test.change.high);
}

}  // namespace

std::vector<Measure> measures_of(const Dossier& dossier, const Analyses& analyses) {
  const Catalog* tested = &analyses.pools.data->catalog();
  std::vector<Measure> measures = {{plain_accuracy, dossier.results.at("accuracy").answers.at(""), tested}};
  if (dossier.has("corruptions") && dossier.results.at("corruptions").answers.contains(""))
    measures.push_back({corrupted_accuracy, dossier.results.at("corruptions").answers.at(""), tested});
  for (const auto& [named, pool] : analyses.pools.shifted) {
    const auto& answers = dossier.results.at("shifts").answers;
    if (answers.contains(named.name))
      measures.push_back({"accuracy on " + named.name, answers.at(named.name), &pool.catalog()});
  }
  return measures;
}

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
    if (saved.at("format_version") > 1) throw Error(file_, "a later release of unseen wrote it", "upgrade unseen");
    if (saved.at("models").size() != 1)
      throw Error(file_, "it is an audit of several models", "give an audit of the one to compare with");
    const ParsedJson& model = saved.at("models").at(0);
    model_ = short_path(model.at("name"));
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

void Baseline::require_images_of(const Catalog& tested) const {
  const ByImage& theirs = answers_.at(plain_accuracy);
  const int64_t shared =
      std::ranges::count_if(tested.names, [&](const auto& name) { return theirs.contains(stored(name)); });
  if (3 * shared >= std::min(std::ssize(theirs), tested.size())) return;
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
        result.notes.push_back(sformat("The baseline has no {} to compare with.", measure.name));
      }
    }
    if (auroc_ && dossier.has("detectors") && outliers_ == outliers_of(analyses))
      tests.push_back(test_of(*auroc_, auroc_of(dossier)));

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
         .uncertainty = fallen.empty() ? "The ranges are 95% intervals: a fall within them could have gone unnoticed."
                                       : "A model that is no worse fails these tests in at most one audit in 20.",
         .command = Typed(analyses, dossier).evaluate(),
         .model = analyses.dossiers.size() > 1 ? dossier.title : ""});
  }
  result.sections.push_back({"Against the baseline", "", {table}});
}

void add_side_by_side(const Analyses& analyses, Result& result) {
  const std::vector<Dossier>& dossiers = analyses.dossiers;
  Table table = {
      .id = "models",
      .caption = "Solid marks the best, and pale those that are statistically tied with it on the same images.",
      .reach = Reach::everywhere,
      .columns = {{"model", "model"}, {"head", "classifier"}}};
  std::vector<std::vector<Measure>> measures;
  for (const Dossier& dossier : dossiers) {
    measures.push_back(measures_of(dossier, analyses));
    table.rows.push_back({{dossier.title}, {dossier.why_probe.empty() ? "its own" : "a probe"}});
  }
  Strings verdicts;
  Strings figures;
  for (const Measure& measure : measures.front()) {
    std::vector<const ByImage*> others;
    for (const std::vector<Measure>& own : std::span(measures).subspan(1)) {
      if (const auto same = std::ranges::find(own, measure.name, &Measure::name); same != own.end())
        others.push_back(&same->answers);
    }
    const Paired paired(measure, others, /*are_stored=*/false);
    if (paired.answers.size() < dossiers.size() || paired.labels.size() == 0) continue;
    std::vector<Estimate> estimates(dossiers.size());
    std::ranges::transform(paired.answers, estimates.begin(), mean_of);
    const auto [best, tied] = rank(estimates, paired.labels);
    table.columns.push_back({option_name(measure.name), measure.name, Style::percent});
    Strings leaders;
    Strings values;
    for (int64_t i = 0; i < std::ssize(dossiers); ++i) {
      const Mark mark = i == best ? Mark::best : contains(tied, i) ? Mark::tied : Mark::none;
      table.rows[i].push_back({estimates[i].value, confidence_interval(estimates[i], paired.labels), mark});
      if (mark != Mark::none) leaders.push_back(dossiers[i].title);
      values.push_back(percent(estimates[i].value));
    }
    verdicts.push_back(leaders.size() == 1 ? sformat("{} has the best {}.", leaders.front(), measure.name)
                                           : sformat("In {}, {} cannot be told apart.", measure.name, listed(leaders)));
    figures.push_back(sformat("{} is {}", measure.name, listed(values, values.size())));
  }
  table.columns.insert(table.columns.end(), {{"calibration_error", "calibration error", Style::points},
                                             {"best_layer", "best layer"},
                                             {"detector", "detector"},
                                             {"auroc", "its AUROC", Style::real}});
  for (size_t i = 0; const Dossier& dossier : dossiers) {
    const bool has_layer = dossier.has("layers") && dossier["layers"]["beats_chance"];
    const bool detects = dossier.has("detectors");
    table.rows[i].insert(table.rows[i].end(), {{dossier["accuracy"]["calibration"]["error"]},
                                               {has_layer ? dossier["layers"]["best_layer"] : Json()},
                                               {detects ? dossier["detectors"]["chosen"] : Json()},
                                               {detects ? Json(auroc_of(dossier).value) : Json()}});
    ++i;
  }
  const bool mixes =
      std::ranges::any_of(table.rows, [&](const auto& row) { return row[1].value != table.rows[0][1].value; });
  result.findings.push_back(
      {.kind = "comparison",
       .text = joined(verdicts, " "),
       .evidence = sformat("In the order given, {}.", joined(figures, "; ")),
       .uncertainty = std::string("Paired tests on the same images, at 5%.") +
                      (mixes ? " A probe has learned from these classes, and a model's own head may know others too; "
                               "--head probe puts all on one footing."
                             : ""),
       .command = Typed(analyses, dossiers.front())("layers", {"--against", dossiers[1].model, "--out", "layers/"})});
  result.sections.push_back({"Side by side", "", {table}});
}

}  // namespace unseen::audit
