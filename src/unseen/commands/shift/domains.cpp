#include "unseen/commands/shift/domains.h"

#include <set>

#include "unseen/commands/shift/probe_data.h"
#include "unseen/commands/shift/report.h"
#include "unseen/core/format.h"
#include "unseen/metrics/drift.h"

namespace unseen::shift {
namespace {

Strings subfolders(const fs::path& folder) {
  Strings names;
  std::error_code ignored;
  for (const fs::directory_entry& item : fs::directory_iterator(folder, ignored)) {
    const std::string name = item.path().filename();
    if (item.is_directory(ignored) && !name.starts_with('.') && !name.starts_with("__")) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::set<std::string> classes_in(const fs::path& domain) {
  const Strings names = subfolders(domain);
  const bool are_splits = std::ranges::none_of(names, [](const std::string& name) { return split_kind(name).empty(); });
  std::set<std::string> classes;
  for (const std::string& name : are_splits && !names.empty() ? subfolders(domain / names.front()) : names)
    classes.insert(folded(name));
  return classes;
}

Strings chosen_domains(const fs::path& folder, const Strings& typed) {
  const Catalog present = {.source = folder, .classes = subfolders(folder)};
  Strings names = present.classes;
  // Photographs are what most models were trained on, and so the source that most people want followed.
  std::ranges::stable_partition(names, [](const std::string& name) {
    return folded(name).starts_with("photo") || folded(name).starts_with("real");
  });
  if (!names.empty() && typed != Strings{"all"})
    names = gathered(present.classes, present.find_classes(typed, "--domains"));
  if (names.size() < 2)
    throw Error(folder, "fewer than two domains are named or found in it", "give a folder of <domain>/<class>/<image>");
  return names;
}

void add_matrix(const Strings& names, const std::vector<std::vector<Gap>>& cells, Result& result) {
  Heatmap matrix = {"domains",
                    "Accuracy, source by target",
                    "Each row is a probe that was fitted to that domain.",
                    names,
                    names,
                    {},
                    Style::score};
  Table table = {.id = "domains", .reach = Reach::everywhere, .columns = {{"source", "fitted to"}}};
  std::vector<double> flat;
  for (const std::vector<Gap>& row : cells) {
    std::vector<double>& accuracies = matrix.cells.emplace_back();
    for (const Gap& cell : row) {
      accuracies.push_back(cell.shifted.value);
      flat.push_back(cell.shifted.value -
                     cell.clean.value);  // Each from its source's accuracy on the classes of that pair.
    }
  }
  const std::vector<double> gaps = domain_gaps(to_tensor(flat).view({std::ssize(names), -1}));
  for (size_t source = 0; source < names.size(); ++source) {
    table.columns.push_back({names[source], names[source], Style::percent});
    std::vector<Cell>& row = table.rows.emplace_back(1, Cell{names[source]});
    for (const double accuracy : matrix.cells[source]) row.push_back({accuracy});
    row.push_back({gaps[source]});
  }
  table.columns.push_back({"gap", "gap in points", Style::points});
  table.caption =
      "A row's gap is its own domain's accuracy minus the mean of the others. shifts.csv has the intervals.";
  const double mean = mean_of(gaps).value;
  result.values["domains"] = {{"names", names}, {"accuracy", matrix.cells}, {"gaps", gaps}, {"mean_gap", mean}};
  const size_t best = std::ranges::min_element(gaps) - gaps.begin();
  result.highlights.push_back({"mean gap", sformat("{:.1f} points", 100 * mean), "from a source domain to the others"});
  result.highlights.push_back({"smallest gap", names[best], sformat("{:.1f} points", 100 * gaps[best])});
  say(result,
      sformat("The mean gap from a probe's own domain to the others is {:.1f} points. It is least from {}: {:.1f}.",
              100 * mean, names[best], 100 * gaps[best]));
  result.sections.push_back({"From each domain to each", "", {table, matrix}});
}

}  // namespace

Strings find_domains(const fs::path& folder) {
  const Strings names = subfolders(folder);
  if (names.size() < 2) return {};
  const std::set<std::string> first = classes_in(folder / names.front());
  const auto is_domain = [&](const std::string& name) {
    const std::set<std::string> classes = classes_in(folder / name);
    const size_t shared =
        std::ranges::count_if(classes, [&](const std::string& label) { return first.contains(label); });
    return loose_split_kind(name).empty() && shared >= 2 && 2 * shared > std::max(classes.size(), first.size());
  };
  return std::ranges::all_of(names, is_domain) ? names : Strings();
}

Result domain_matrix(const Inputs& inputs, const Strings& typed, const PoolOptions& pooling, const Context& context) {
  const Strings names = chosen_domains(inputs.data, typed);
  std::vector<ProbeData> domains;
  for (const std::string& name : names) {
    Inputs domain = inputs;
    domain.data = fs::path(inputs.data) / name;
    domains.emplace_back(domain, "", context);
  }
  const std::shared_ptr<const Model> model = context.model(inputs, *domains.front().test);
  const Pass pass(*model, *domains.front().test, {pooled_layers(model->info(), pooling)}, context.pass,
                  context.runtime);
  std::vector<Judge> judges;
  std::vector<SharedRun> tests;
  Strings notes;
  Json fitted;
  for (size_t i = 0; i < names.size(); ++i) {
    const Features train = pass.run(*domains[i].train, names[i]);
    if (!train.catalog.skipped.empty())
      notes.push_back(sformat("{}, to fit to: {}", names[i], skipped_note(train.catalog)));
    fitted[names[i]] = train.catalog.size();
    judges.emplace_back(train);
    tests.push_back(run_on(pass, domains[i].test, names[i]));
  }

  Outcomes outcomes;
  DepthGauge gauge(context.runtime);
  std::vector<std::vector<Gap>> cells(names.size());
  const auto own_side = [&](size_t i) { return compare(tests[i], tests[i], {}, judges[i]).clean; };
  for (size_t source = 0; source < names.size(); ++source) {
    for (size_t target = 0; target < names.size(); ++target) {
      const Strings copies =
          source == target ? Strings() : domains[source].copies_in(domains[target].test, context.runtime);
      const Comparison comparison = compare(tests[source], tests[target], {.barred = copies}, judges[source]);
      cells[source].push_back(comparison.gap());
      if (source == target) continue;
      Outcome& outcome = outcomes.emplace_back(ShiftedSet{names[source] + " to " + names[target], "style"}, comparison,
                                               judges[source], Indices());
      outcome.values.update({{"source", names[source]}, {"target", names[target]}});
      if (source > 0) outcome.notes.clear();
      if (source == 0) outcome.depth = gauge.measure(comparison);
      if (!copies.empty()) outcome.notes.push_back(copies_note(outcome.name, copies));
      if (std::cmp_less(
              comparison.shifted.labels.class_count,
              std::max(tests[source]->features.catalog.classes.size(), tests[target]->features.catalog.classes.size())))
        outcome.notes.push_back(sformat("{}: only the {} that both have are scored.", outcome.name,
                                        counted(comparison.shifted.labels.class_count, "class")));
    }
  }
  notes.insert(notes.begin(), sformat("Each row is a linear probe on {}, fitted to a training part of that domain; the "
                                      "model itself is not trained.",
                                      judges.front().reads()));
  Result result = describe_clean(own_side(0), notes);
  result.run["data"] = inputs.data;
  result.subject = sformat("{} on {}: {} ({})", short_path(model->info().name), short_path(inputs.data),
                           counted(std::ssize(names), "domain"), listed(names));
  result.notes.push_back(
      sformat("The top folders were read as domains, and the classes are {}; --domains none reads them as classes.",
              listed(tests.front()->features.catalog.classes, 10)));
  result.highlights.front().label = "accuracy within " + names.front();
  result.verdict.clear();
  result.values["head"] = {{"kind", "probe"}, {"layer", judges.front().reads()}, {"train_samples", fitted}};
  add_shifts(outcomes, /*is_shown=*/false, result);
  add_matrix(names, cells, result);
  add_depth(outcomes, context.runtime, result);
  add_pictures(outcomes, model, judges.front(), context.runtime, result);
  return result;
}

}  // namespace unseen::shift
