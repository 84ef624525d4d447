#include "unseen/commands/audit/report.h"

#include "unseen/commands/audit/baseline.h"
#include "unseen/commands/audit/findings.h"
#include "unseen/core/format.h"

namespace unseen::audit {
namespace {

/// A section of another command's report, and the title that it gets here.
struct Excerpt {
  const char* analysis;
  const char* title;
  const char* new_title;
};

constexpr auto excerpts = std::to_array<Excerpt>({
    {"accuracy", "Labels to check", "Labels to check"},
    {"accuracy", "By class", "Accuracy by class"},
    {"accuracy", "What is taken for what", "What is taken for what"},
    {"accuracy", "Can its confidence be trusted?", "Can its confidence be trusted?"},
    {"shifts", "What each shift costs", "What each shift costs"},
    {"corruptions", "Corruptions", "Accuracy on degraded images"},
    {"corruptions", "What the shifts look like", "What the degraded images look like"},
    {"layers", "Separation over depth", "How well each layer separates the classes"},
    {"detectors", "Ranking", "Detectors of unknown inputs"},
    {"detectors", "Curves", "How the chosen detector tells them apart"},
});

/// Its files get the prefix, and the terminal is left to the findings.
std::vector<Block> adopted(std::vector<Block> blocks, const std::string& prefix) {
  for (Block& block : blocks) {
    std::visit(
        [&]<class T>(T& item) {
          if constexpr (!std::is_same_v<T, Gallery>) item.id = item.id.empty() ? "" : prefix + item.id;
          if constexpr (std::is_same_v<T, Table>)
            item.reach =
                item.reach == Reach::everywhere || item.reach == Reach::report ? Reach::report : Reach::nowhere;
        },
        block);
  }
  return blocks;
}

void adopt(const Result& source, const std::string& title, const std::string& new_title, const std::string& prefix,
           Result& result) {
  const auto found = std::ranges::find(source.sections, title, &Section::title);
  if (found == source.sections.end()) return;
  Section& section = result.sections.emplace_back(Section{new_title, found->text, adopted(found->blocks, prefix)});
  if (found->later) section.later = [later = found->later, prefix] { return adopted(later(), prefix); };
}

void record(const Result& source, const std::string& analysis, const Json& model, Result& result) {
  result.values["results"].emplace_back(Json{{"analysis", analysis}, {"model", model}}).update(source.to_json());
}

/// `suffix` tells the files of several models apart.
void add_model(Dossier& dossier, const std::string& suffix, const Analyses& analyses, Result& result) {
  const bool is_alone = analyses.dossiers.size() == 1;
  for (auto& [analysis, source] : dossier.results) {
    for (const auto& [name, content] : source.files) result.files[replaced(name, "/", suffix + "/")] = content;
    if (source.values.contains("detector"))
      source.values["detector"] = source.values["detector"].get<std::string>() + suffix;
    record(source, analysis, dossier.model, result);
  }
  for (Finding& finding : findings_on(dossier, analyses)) {
    if (!is_alone) finding.model = dossier.title;
    result.findings.push_back(finding);
  }
  result.values["models"].push_back(record_of(dossier, analyses));
  for (const auto& [analysis, title, new_title] : excerpts) {
    if (dossier.has(analysis)) {
      adopt(dossier.results.at(analysis), title, is_alone ? new_title : sformat("{}: {}", dossier.title, new_title),
            sformat("{}{}-", analysis, suffix), result);
    }
  }
  for (const auto& [analysis, reason] : dossier.left_out) {
    if (analysis != "cut")
      result.notes.push_back(
          sformat("There is no finding on the {}{}: {}.", analysis, is_alone ? "" : " of " + dossier.title, reason));
  }
  // The notes of the other analyses are about parts that are not shown, or repeat the findings.
  for (const char* analysis : {"accuracy", "shifts"}) {
    for (const std::string& note : dossier.has(analysis) ? dossier.results.at(analysis).notes : Strings()) {
      if (note.find("linear probe") == std::string::npos &&
          note.find("no clean image of the same name") == std::string::npos)
        result.notes.push_back(note);
    }
  }
}

std::vector<Highlight> highlights_of(const Dossier& dossier) {
  std::vector<Highlight> items = {
      {"Accuracy", percent(dossier["accuracy"]["accuracy"]),
       Rate{0, dossier["accuracy"]["interval"]}.range() + (dossier.why_probe.empty() ? "" : ", with a probe")}};
  if (dossier.has("corruptions")) {
    items.push_back({"On degraded images",
                     percent(1 - dossier["corruptions"]["corruption"]["mean_error"].get<double>()),
                     sformat("from {} on the same {}", percent(dossier["corruptions"]["clean"]["accuracy"]),
                             counted(dossier["corruptions"]["clean"]["samples"], "image"))});
  }
  if (dossier.has("shifts")) {
    const std::vector<Highlight>& sets = dossier.results.at("shifts").highlights;
    items.insert(items.end(), sets.begin() + 1,
                 sets.begin() + std::min<int64_t>(std::ssize(sets), 3));  // The first is the clean accuracy.
  }
  if (dossier.has("layers"))
    items.push_back({"Best layer", dossier.results.at("layers").highlights.front().value, "at separating the classes"});
  if (dossier.has("detectors")) {
    items.push_back({"Detector", dossier["detectors"]["chosen"],
                     sformat("AUROC {} on unknown inputs", percent(auroc_of(dossier).value))});
  }
  return items;
}

/// The findings must be in their order.
std::string verdict_of(const std::vector<Finding>& findings) {
  Strings sentences;
  Strings others;
  for (const Finding& finding : findings) {
    const bool is_headline = finding.level == Finding::Level::problem || finding.kind == "comparison" ||
                             finding.kind == "baseline" || finding.kind == "accuracy" ||
                             (finding.kind == "shift" && finding.level == Finding::Level::check);
    if (is_headline && sentences.size() < 3 && (finding.model.empty() || finding.level == Finding::Level::problem)) {
      sentences.push_back((finding.model.empty() ? "" : finding.model + ": ") + finding.text);
    } else if (finding.level != Finding::Level::fact && !contains(others, finding.kind)) {
      others.push_back(finding.kind);
    }
  }
  if (!others.empty()) sentences.push_back(sformat("Also worth a look: {}.", listed(others)));
  return joined(sentences, " ");
}

}  // namespace

Result start_report(const Analyses& analyses) {
  const Catalog& data = analyses.pools.data->catalog();
  const Result& first = analyses.dossiers.front().results.at("accuracy");
  Strings titles;
  for (const Dossier& dossier : analyses.dossiers) titles.push_back(dossier.title);

  Result result = {.title = titles.size() > 1 ? "How do these models compare?" : "How does this model hold up?"};
  const int64_t tested = first.values["samples"];
  result.subject = sformat("{} on {}{}: {}{} in {}", listed(titles), short_path(data.source),
                           data.split.empty() ? "" : " (" + data.split + ")",
                           tested < data.size() ? sformat("tested on {} of ", with_commas(tested)) : "",
                           counted(data.size(), "image"), counted(std::ssize(data.classes), "class"));
  result.notes = analyses.pools.notes;
  if (!data.skipped.empty()) result.notes.push_back(skipped_note(data));
  Catalog lost = {.skipped = data.skipped};
  for (const Json& item : first.values["skipped"]) lost.skipped.push_back({item["path"], item["reason"]});
  result.values = {{"found", tested + std::ssize(lost.skipped)},
                   {"samples", tested},
                   {"skipped", lost.skipped},
                   {"classes", data.classes}};
  result.sections = {skipped_section(lost)};
  result.run =
      titles.size() == 1 ? first.run : Json{{"model", joined(analyses.options.models(), ",")}, {"data", data.source}};
  result.findings = findings_on_data(analyses);
  return result;
}

void finish_report(Analyses& analyses, Result& result) {
  if (analyses.copies) {
    adopt(*analyses.copies, "The closest pairs", "Copies", "copies-", result);
    result.sections.back().text = "Each test image beside the one that it repeats. copies-pairs.csv lists them all.";
    analyses.copies->for_each<Table>([&](const Table& table) {
      if (table.id == "pairs") result.sections.back().blocks = adopted({table}, "copies-");
    });
  }
  for (int64_t number = 1; Dossier& dossier : analyses.dossiers) {
    add_model(dossier, analyses.dossiers.size() > 1 ? sformat("-{}", number) : "", analyses, result);
    ++number;
  }
  if (analyses.copies) record(*analyses.copies, "copies", nullptr, result);
  std::ranges::rotate(result.sections, result.sections.begin() + 1);  // The skipped images.
  result.notes.emplace_back(
      "The commands under the findings choose their own images, so their figures will differ somewhat.");
  result.drop_repeated_notes();

  std::ranges::stable_sort(result.findings, {}, [](const Finding& finding) {
    const bool leads = finding.kind == "comparison" || finding.kind == "baseline";
    return std::tuple(finding.level != Finding::Level::problem, !leads, finding.kind != "accuracy", finding.level,
                      finding.kind == "data");
  });
  result.verdict = verdict_of(result.findings);
  if (analyses.dossiers.size() == 1) result.highlights = highlights_of(analyses.dossiers.front());
  Table table = {.id = "findings",
                 .reach = Reach::nowhere,
                 .columns = {{"kind"}, {"level"}, {"model"}, {"text"}, {"evidence"}, {"uncertainty"}, {"command"}}};
  for (const Finding& finding : result.findings) {
    table.rows.push_back({{finding.kind},
                          {finding.level_name()},
                          {finding.model},
                          {finding.text},
                          {finding.evidence},
                          {finding.uncertainty},
                          {finding.command}});
  }
  result.sections.insert(result.sections.begin(), Section{.blocks = {table}});
}

}  // namespace unseen::audit
