#include "unseen/commands/prompt/report.h"

#include "unseen/commands/run_scores.h"
#include "unseen/core/format.h"

namespace unseen::prompt {
namespace {

struct Line {
  const Entry& entry;
  std::vector<Score> scores;  ///< For each set.

  /// Of the mean accuracies on the first two sets.
  double harmonic() const {
    const double sum = scores[0].accuracy.value + scores[1].accuracy.value;
    return sum > 0 ? 2 * scores[0].accuracy.value * scores[1].accuracy.value / sum : 0;
  }
  double mean_of_targets() const { return Score({scores.begin() + 1, scores.end()}).accuracy.value; }
};

Json values_of(const Line& line, const PromptOptions& options, const Task& task) {
  Json values = {{"method", line.entry.method}, {"accuracy", line.scores[0].accuracy.value}};
  if (options.halves_classes()) {
    values.erase("accuracy");  // Which could be taken for that among all the classes.
    values.update({{"base", line.scores[0].accuracy.value},
                   {"new", line.scores[1].accuracy.value},
                   {"harmonic", line.harmonic()}});
  }
  if (options.has_targets()) values["target_mean"] = line.mean_of_targets();
  for (size_t i = 0; i < task.sets.size(); ++i) {
    Json set = {{"name", task.sets[i].name}};
    set.update(line.scores[i].values());
    set["by_zero_shot"] = contains(line.entry.unknown, task.sets[i].name);
    values["sets"].push_back(set);
  }
  return values;
}

Table method_table(const std::vector<Line>& lines, const PromptOptions& options, const Task& task) {
  Table table = {
      .id = "methods",
      .caption = sformat(
          "Top-1 accuracy under the {} protocol, each set among its own classes: the mean and deviation over seeds.",
          options.protocol),
      .reach = Reach::everywhere,
      .columns = {{"method", "method"}}};
  for (const TestSet& set : task.sets) table.columns.push_back({set.name, set.name, Style::percent});
  if (options.halves_classes()) table.columns.push_back({"harmonic", "harmonic mean", Style::percent});
  if (options.targets.size() > 1) table.columns.push_back({"target_mean", "mean of the targets", Style::percent});
  for (const Line& line : lines) {
    std::vector<Cell>& row = table.rows.emplace_back(1, Cell{line.entry.method});
    for (const Score& score : line.scores) row.push_back(score.cell());
    if (options.halves_classes()) row.push_back({line.harmonic()});
    if (options.targets.size() > 1) row.push_back({line.mean_of_targets()});
  }
  return table;
}

Table run_table(std::span<const Line> lines, const Task& task, uint64_t first_seed) {
  Table table = {
      .id = "runs", .reach = Reach::everywhere, .columns = {{"method", "method"}, {"seed", "seed", Style::count}}};
  for (const TestSet& set : task.sets) table.columns.push_back({set.name, set.name, Style::percent});
  for (const Line& line : lines) {
    for (size_t run = 0; run < line.entry.runs.size(); ++run) {
      std::vector<Cell>& row = table.rows.emplace_back(std::vector<Cell>{{line.entry.method}, {first_seed + run}});
      for (const Score& score : line.scores) row.push_back({score.by_seed[run]});
    }
  }
  return table;
}

Table class_table(const Task& task) {
  Table table = {.id = "classes", .columns = {{"set", "set"}, {"class", "class"}, {"name", "what CLIP reads"}}};
  for (const TestSet& set : task.sets) {
    for (const auto& [label, output] : set.outputs)
      table.rows.push_back({{set.name}, {label}, {set.classes.names[output]}});
  }
  return table;
}

void add_nearest_words(const clip::Prompts& prompts, const clip::Reader& reader, Table& table) {
  constexpr int64_t shown = 5;
  const at::Tensor words = reader.tower.token_embeddings().cpu().slice(0, 0, reader.tokenizer.size());
  const at::Tensor lengths = words.square().sum(1);
  const at::Tensor context = prompts.tensors.at("ctx").cpu();
  for (int64_t label = 0; const at::Tensor& own : context.view({-1, context.size(-2), context.size(-1)}).unbind()) {
    const at::Tensor nearest = std::get<1>(lengths.addmm(own, words.t(), 1, -2).topk(shown, 1, /*largest=*/false));
    for (int64_t place = 0; place < own.size(0); ++place) {
      Strings found;
      for (const int64_t token : to_vector<int64_t>(nearest[place])) {
        found.push_back(
            sformat("{} ({:.2f})", reader.tokenizer.word(token), (words[token] - own[place]).norm().item<double>()));
      }
      table.rows.push_back({{prompts.method},
                            {prompts.is_class_specific() ? prompts.classes[label] : "all"},
                            {place + 1},
                            {joined(found, ", ")}});
    }
    ++label;
  }
}

Section learned_section(const std::vector<Entry>& entries, const clip::Reader& reader) {
  LineChart losses = {"loss", "Training loss", "Cross-entropy on the augmented shots.", "step"};
  Table words = {
      .id = "words",
      .title = "The words nearest to each learned token",
      .caption = "By Euclidean distance. Learned tokens lie between words, so these seldom mean much.",
      .columns = {
          {"method", "method"}, {"class", "class"}, {"token", "token", Style::count}, {"words", "words, and how far"}}};
  for (const Entry& entry : entries) {
    const Learned& first = entry.runs.front();
    if (!first.losses.empty()) losses.series.push_back(loss_series(entry.method, first.losses));
    if (first.prompts.tensors.contains("ctx")) add_nearest_words(first.prompts, reader, words);
  }
  if (words.rows.empty()) return {};
  Section section = {"What the first seed learned", "", {words}};
  if (!losses.series.empty()) section.blocks.emplace_back(losses);
  return section;
}

void warn(const Line& line, const Line& zero_shot, const Task& task, Strings& notes) {
  const std::string& method = line.entry.method;
  if (!line.entry.unknown.empty()) {
    notes.push_back(
        sformat("A linear head knows only the classes that it was fitted to, so zero-shot answers for {} on: {}.",
                method, listed(line.entry.unknown)));
  }
  for (size_t i = 0; i < task.sets.size(); ++i) {
    const Score& score = line.scores[i];
    const auto worse =
        std::ranges::count_if(score.by_seed, [&](double run) { return run < zero_shot.scores[i].by_seed[0]; });
    if (worse == 0) continue;
    notes.push_back(sformat("On {}, {} is worse than zero-shot in {} of {}. Its mean is {}.", task.sets[i].name, method,
                            worse, counted(std::ssize(score.by_seed), "run"), score.against("zero-shot")));
  }
}

void conclude(const Line& line, const Line& zero_shot, const PromptOptions& options, const Task& task, Result& result) {
  const bool learned = &line != &zero_shot;
  Strings parts;
  const auto add = [&](const std::string& label, const std::string& where, double own, double baseline) {
    const std::string beside = learned ? "zero-shot " + percent(baseline) : "";
    result.highlights.push_back({sformat("{}: {}", line.entry.method, label), percent(own), beside});
    parts.push_back(sformat("{} {}{}", percent(own), where, learned ? sformat(" ({})", beside) : ""));
  };
  for (size_t i = 0; i < (options.halves_classes() ? task.sets.size() : 1); ++i) {
    const std::string& name = task.sets[i].name;
    add(name, sformat("on the {} {}", name, options.halves_classes() ? "classes" : "images"),
        line.scores[i].accuracy.value, zero_shot.scores[i].accuracy.value);
  }
  if (options.halves_classes()) add("harmonic mean", "as their harmonic mean", line.harmonic(), zero_shot.harmonic());
  if (options.has_targets()) add("targets", "on the targets", line.mean_of_targets(), zero_shot.mean_of_targets());
  result.verdict = sformat("Under the {} protocol, {} scores {}.", options.protocol, line.entry.method, listed(parts));
}

}  // namespace

Result report(const PromptOptions& options, const Task& task, const std::vector<Features>& features,
              const std::vector<Entry>& entries, const clip::Reader& reader, uint64_t first_seed) {
  std::vector<Line> lines;
  for (const Entry& entry : entries) {
    Line& line = lines.emplace_back(Line{entry});
    for (size_t i = 0; i < features.size(); ++i)
      line.scores.emplace_back(entry.by_set[i], entries.front().by_set[i], labels_of(features[i].catalog));
  }
  const Line& headline = lines[std::min<size_t>(lines.size() - 1, 1)];
  const clip::Prompts& zero_shot = entries.front().runs.front().prompts;
  const bool has_trained = entries.size() > 1 && headline.entry.runs.front().prompts.file.empty();
  Result result = {.title = "How well do CLIP's prompts serve these classes?",
                   .notes = task.notes,
                   .values = values_of(headline, options, task),
                   .run = features.front().origin};
  result.subject = sformat(
      "{} on {}: {}{}", short_path(options.inputs.model), short_path(options.inputs.data), options.protocol,
      has_trained
          ? sformat(", {}, {}",
                    counted(std::ranges::max(labels_of(task.draws.front().shots->catalog()).class_sizes()), "shot"),
                    counted(options.seeds, "seed"))
          : "");
  result.values.update({{"protocol", options.protocol}, {"templates", zero_shot.templates}});
  std::map<std::string, std::string> skipped = task.skipped;
  for (size_t i = 0; i < features.size(); ++i) {
    const TestSet& set = task.sets[i];
    const Catalog& catalog = features[i].catalog;
    result.values["sets"][i].update(
        {{"samples", catalog.size()}, {"classes", set.classes.labels}, {"names", set.classes.names}});
    result.notes.insert(result.notes.end(), catalog.notes.begin(), catalog.notes.end());
    for (const Skipped& lost : catalog.skipped)
      skipped[i > 0 && options.has_targets() ? set.name + "/" + lost.name : lost.name] = lost.reason;
  }
  for (const Line& line : lines) {
    Json values = values_of(line, options, task);
    for (const Learned& run : line.entry.runs) values["settings"].push_back(run.settings);
    result.values["methods"].push_back(values);
    warn(line, lines.front(), task, result.notes);
  }
  conclude(headline, lines.front(), options, task, result);
  result.notes.push_back(
      sformat("Zero-shot reads {}. Other --templates, and other names of the classes, can move it by several points.",
              zero_shot.describe()));
  if (options.learning.views > 0) {
    result.notes.push_back(sformat("Training reused {} of each image, where the papers draw a new one each time.",
                                   counted(options.learning.views, "crop")));
  }
  result.sections.push_back({"Accuracy", "", {method_table(lines, options, task)}});
  if (has_trained)
    result.sections.push_back({"Every run", "", {run_table(std::span(lines).subspan(1), task, first_seed)}});
  result.sections.push_back(learned_section(entries, reader));
  result.sections.push_back({"The classes", "", {class_table(task)}});
  add_skipped(skipped, result);
  result.drop_repeated_notes();
  return result;
}

}  // namespace unseen::prompt
