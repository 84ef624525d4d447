#include "unseen/commands/adapt/pairs.h"

#include <set>

#include "unseen/commands/shift/domains.h"
#include "unseen/core/format.h"
#include "unseen/features/near_duplicates.h"

namespace unseen::adapt {
namespace {

/// Opens each part of each domain once, so that pairs share it.
class Opener {
 public:
  Opener(const AdaptOptions& options, const Context& context) : options_(options), context_(context) {}

  Pair pair(const std::string& source, const std::string& target) {
    const auto name_of = [](const std::string& path) { return named_source(path, "--source").name; };
    Pair pair = {name_of(source),
                 name_of(target),
                 {open(source, "train", true)},
                 {open(target, "train", false)},
                 {open(target, "test", false)}};
    if (pair.source_name == pair.target_name) {
      pair.source_name = short_path(source);
      pair.target_name = short_path(target);
    }
    return pair;
  }

 private:
  SharedData open(const std::string& path, const std::string& split, bool is_source) {
    SharedData& data = opened_[{path, split, is_source}];
    if (data) return data;
    DataOptions reading = options_.inputs.data_options;
    reading.split_order = split == "train" ? Strings{"train", "val", "test"} : Strings{"test", "val", "train"};
    if (is_source) return data = context_.further_dataset(path, reading);
    const Strings classes = std::exchange(reading.selection, {}).classes;
    reading.split = {};
    reading.needs_no_labels = split == "train";
    data = context_.further_dataset(path, reading);
    const Strings chosen = among(data->catalog().classes, classes);
    return data = chosen.empty() ? data : rows_of(data, Selection{chosen}.rows(data->catalog(), 0));
  }

  const AdaptOptions& options_;
  const Context& context_;
  std::map<std::tuple<std::string, std::string, bool>, SharedData> opened_;
};

/// As positions among the domains.
std::set<std::pair<int64_t, int64_t>> chosen_pairs(const Catalog& domains, const Strings& typed) {
  std::set<std::pair<int64_t, int64_t>> pairs;
  for (const std::string& item : typed) {
    Strings ends = split(item, ':');
    for (std::string& end : ends) end = std::string(trimmed(end));
    const auto is_domain = [&](const std::string& end) {
      return std::ranges::count(domains.classes, folded(end), folded) > 0;
    };
    if (ends.size() != 2 || !std::ranges::all_of(ends, is_domain) || folded(ends[0]) == folded(ends[1])) {
      throw Error("--pairs", sformat("'{}' is not SOURCE:TARGET, with two domains of {}", item, domains.source),
                  "the domains are " + listed(domains.classes, 30));
    }
    const Indices found = domains.find_classes(ends, "--pairs");
    pairs.emplace(found[0], found[1]);
  }
  if (!typed.empty()) return pairs;
  const Indices all = first_indices(std::ssize(domains.classes));
  for (const int64_t source : all) {
    for (const int64_t target : all) {
      if (source != target) pairs.emplace(source, target);
    }
  }
  return pairs;
}

/// For each class of the target, the source's of that name, or `no_label`.
Indices source_classes(const Pair& pair) {
  const Strings& known = pair.source.data->catalog().classes;
  Indices found;
  for (const std::string& name : pair.test.data->catalog().classes) {
    auto match = std::ranges::find(known, name);
    if (match == known.end()) match = std::ranges::find(known, folded(name), folded);
    found.push_back(match == known.end() ? no_label : match - known.begin());
  }
  return found;
}

void require_fitting_labels(const Pair& pair) {
  const Catalog& source = pair.source.data->catalog();
  const Catalog& target = pair.test.data->catalog();
  source.require_labels();
  if (source.classes.size() < 2) throw Error(source.source, "it has only one class", "give two or more");
  const Indices found = source_classes(pair);
  if (found.empty() || std::ranges::max(found) != no_label) return;
  throw Error(
      target.source,
      sformat("none of its classes ({}) is one of the source's ({})", listed(target.classes, 5),
              listed(source.classes, 5)),
      "rename them with --class-map; or, if they are no classes, give the folder that holds the images themselves");
}

/// Each row of `data` under its own name, and with no label.
SharedData without_labels(const SharedData& data) {
  Catalog catalog = data->catalog();
  catalog.classes.clear();
  std::ranges::fill(catalog.labels, no_label);
  return recatalogued(data, first_indices(catalog.size()), catalog);
}

void choose_scored(Pair& pair, const Strings& copies, Strings& notes) {
  const Catalog& target = pair.test.data->catalog();
  const Indices found = source_classes(pair);
  pair.scored = indices_where(target.size(), [&](int64_t row) {
    return found[target.labels[row]] != no_label && !std::ranges::binary_search(copies, target.names[row]);
  });
  if (pair.scored.empty())
    throw Error(target.source, "every image to score is a copy of one of the source's",
                "give other images as --target");
  pair.truth = gathered(found, gathered(target.labels, pair.scored));
  if (!copies.empty()) {
    notes.push_back(sformat("{}: {} in no score, as copies of the source's: {}.", pair.name(),
                            counted(std::ssize(copies), "image"), listed(copies, 3)));
  }
  const Indices foreign = indices_where(std::ssize(found), [&](int64_t label) { return found[label] == no_label; });
  if (!foreign.empty()) {
    notes.push_back(sformat("{}: trained on, but in no score, since the source has no such class: {}.", pair.name(),
                            listed(gathered(target.classes, foreign))));
  }
}

}  // namespace

std::vector<Pair> open_pairs(const AdaptOptions& options, const Context& context) {
  Opener opener(options, context);
  std::vector<Pair> pairs;
  if (options.domains.empty()) {
    pairs.push_back(opener.pair(options.source, options.target));
  } else {
    const fs::path folder = options.domains;
    const Catalog domains = {.source = folder, .classes = shift::find_domains(folder)};
    if (domains.classes.empty()) {
      throw Error(folder, "it is not a folder of two or more domains with much the same classes",
                  "give a folder of <domain>/<class>/<image>, or use --source and --target");
    }
    for (const auto& [source, target] : chosen_pairs(domains, options.pairs))
      pairs.push_back(opener.pair(folder / domains.classes[source], folder / domains.classes[target]));
  }
  std::ranges::for_each(pairs, require_fitting_labels);
  return pairs;
}

void examine(std::vector<Pair>& pairs, const Model& model, const Context& context, Result& result) {
  const Pass pass(model, *pairs.front().source.data, {{{model.info().layers.back(), "auto"}}}, context.pass,
                  context.runtime);
  std::map<std::pair<std::string, Strings>, Features> done;
  std::map<std::string, std::string> skipped;
  const auto read = [&](Images& images, const std::string& name) {
    const Catalog& catalog = images.data->catalog();
    Features& features = done[{catalog.source, catalog.names}];
    if (features.layers.empty()) features = pass.run(*images.data, name);
    for (const Skipped& lost : features.catalog.skipped) skipped[sformat("{}: {}", name, lost.name)] = lost.reason;
    for (const std::string& note : features.catalog.notes) result.notes.push_back(sformat("{}: {}", name, note));
    if (result.run.empty()) result.run = features.origin;
    Indices rows;
    for (const std::string& kept : features.catalog.names) rows.push_back(catalog.row_of(kept));
    images = {rows_of(images.data, rows), features.layers.back().values};
  };
  std::map<std::string, Fingerprints> originals;
  const auto copies_in = [&](const Pair& pair) {
    if (pair.source.data->catalog().inputs || pair.test.data->catalog().inputs) return Strings();
    const auto source =
        originals.try_emplace(pair.source_name, pair.source.data, /*strict=*/false, context.runtime).first;
    return sure_copies({pair.test.data, /*strict=*/false, context.runtime}, source->second, context.runtime);
  };
  for (Pair& pair : pairs) {
    read(pair.source, pair.source_name);
    read(pair.unlabelled, pair.target_name);
    read(pair.test, pair.target_name);
    const auto is_trained_on = [&](const std::string& name) {
      return skipped.erase(sformat("{}: {}", pair.target_name, name)) > 0;
    };
    if (const int64_t count = std::ranges::count_if(pair.unlabelled.data->catalog().names, is_trained_on); count > 0)
      result.notes.push_back(sformat("{}: {} trained on, but in no score for lack of a label.", pair.target_name,
                                     counted(count, "image")));
    pair.unlabelled.data = without_labels(pair.unlabelled.data);
    require_fitting_labels(pair);
    if (!pair.test.data->catalog().classes.empty()) choose_scored(pair, copies_in(pair), result.notes);
  }
  add_skipped(skipped, result);
}

}  // namespace unseen::adapt
