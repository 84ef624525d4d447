#include "unseen/commands/prompt/task.h"

#include <set>

#include "unseen/commands/divided_data.h"
#include "unseen/core/format.h"
#include "unseen/features/near_duplicates.h"
#include "unseen/models/clip/text_head.h"

namespace unseen::prompt {
namespace {

Indices outputs_in(const HeadClasses& head, const Catalog& data) {
  Indices outputs;
  for (const ClassMatch& match : match_classes(data, head)) outputs.push_back(match.output);
  return outputs;
}

Classes classes_of(const Catalog& data, const std::optional<HeadClasses>& given) {
  data.require_labels();
  if (given) return Classes{labels_of(*given), clip::spoken_names(*given, true)}.subset(outputs_in(*given, data));
  try {
    return {data.classes, clip::spoken_names(head_classes(data.classes), false)};
  } catch (const Error& error) {
    throw Error(data.source, error.cause(), error.remedy());
  }
}

/// Null if there are none.
SharedData rows_where(const SharedData& data, const std::function<bool(const Catalog&, int64_t)>& keeps) {
  const Catalog& catalog = data->catalog();
  const Indices rows = indices_where(catalog.size(), [&](int64_t row) { return keeps(catalog, row); });
  return rows.empty() ? nullptr : rows_of(data, rows);
}

SharedData of_classes(const SharedData& data, const Strings& classes) {
  const std::set<std::string> wanted(classes.begin(), classes.end());
  return rows_where(
      data, [&](const Catalog& catalog, int64_t row) { return wanted.contains(catalog.classes[catalog.labels[row]]); });
}

SharedData drawn(const SharedData& data, int64_t per_class, uint64_t seed) {
  return rows_of(data, Selection{.per_class = per_class}.rows(data->catalog(), seed));
}

/// Those of its images whose names are among those of `others`, or those whose names are not.
SharedData shared_with(const SharedData& data, const Strings& others, bool shared) {
  return rows_where(data, [&](const Catalog& catalog, int64_t row) {
    return std::ranges::binary_search(others, catalog.names[row]) == shared;
  });
}

void drop(TestSet& set, const Strings& names, const char* what, Strings& notes) {
  if (names.empty()) return;
  const SharedData rest = shared_with(set.data, names, false);
  if (!rest)
    throw Error(set.data->catalog().source, sformat("all the images to test on are {}", what), "give other images");
  set.data = rest;
  notes.push_back(
      sformat("{}: {} left out as {}: {}.", set.name, counted(std::ssize(names), "image"), what, listed(names, 3)));
}

/// `order` are the data's own names for the `classes`.
TestSet test_set(const std::string& name, const SharedData& data, const Strings& order, const Classes& classes) {
  TestSet set = {name, of_classes(data, order), classes};
  if (!set.data) throw Error(data->catalog().source, sformat("it has no test image of {}", listed(order)), "add some");
  if (order.size() < 2) {
    throw Error(data->catalog().source,
                sformat("the set '{}' has only one class, which leaves nothing to choose from", name),
                "give two or more classes, or four or more for base-to-new");
  }
  for (int64_t output = 0; const std::string& label : order) set.outputs[label] = output++;
  return set;
}

}  // namespace

Task::Task(const PromptOptions& options, bool trains, const Context& context) {
  SharedData pool;
  SharedData spare;
  SharedData test;
  if (trains) {
    const Strings& split = options.inputs.data_options.split;
    if (std::ranges::count(split, "train", split_kind) > 0 || split.size() > 1)
      throw Error("--split", "it names the one split to test on, and the shots come from train",
                  "give test or val, or leave it out");
    DividedData data = train_and_test(options.inputs, /*caps_training=*/false, context);
    notes = data.notes;
    for (const Skipped& lost : data.all->catalog().skipped) skipped[lost.name] = lost.reason;
    pool = std::move(data.train);
    test = std::move(data.seen);
    if (!contains(test->catalog().splits, "val") && !contains(pool->catalog().splits, "val"))
      spare = rows_where(data.all, [](const Catalog& catalog, int64_t row) { return catalog.splits[row] == "val"; });
  } else {
    test = context.dataset(options.inputs);
  }
  const Catalog& known = (trains ? pool : test)->catalog();
  const Classes all = classes_of(known, options.inputs.model_options.head_classes(std::nullopt));
  Indices base = first_indices(std::ssize(known.classes));
  const Indices rest(options.halves_classes() ? base.end() - std::ssize(base) / 2 : base.end(), base.end());
  base.resize(base.size() - rest.size());
  classes = all.subset(base);
  const Strings trained = gathered(known.classes, base);
  sets.push_back(test_set(options.halves_classes() ? "base"
                          : options.has_targets()  ? "source"
                                                   : "test",
                          test, trained, classes));
  if (!rest.empty()) sets.push_back(test_set("new", test, gathered(known.classes, rest), all.subset(rest)));
  for (const std::string& typed : options.targets) add_target(typed, options, context);
  if (trains) draw(of_classes(pool, trained), spare ? of_classes(spare, trained) : nullptr, options, context);
}

void Task::add_target(const std::string& typed, const PromptOptions& options, const Context& context) {
  const auto [name, source, is_named] = named_source(typed, "--target");
  if (std::ranges::count(sets, name, &TestSet::name) > 0)
    throw Error("--target", sformat("two sets are called '{}'", name), "name them, as NAME=DATA");
  DataOptions reading = options.inputs.data_options;
  reading.split = {};
  reading.root.clear();
  const bool keeps_classes = options.protocol == "domain-generalization";
  if (!keeps_classes) reading.selection.classes = {};
  const SharedData data = context.further_dataset(source, reading);
  const Catalog& catalog = data->catalog();
  sets.push_back(test_set(name, data, catalog.classes,
                          keeps_classes ? classes.subset(outputs_in(head_classes(classes.labels), catalog))
                                        : classes_of(catalog, std::nullopt)));
}

void Task::draw(const SharedData& pool, const SharedData& spare, const PromptOptions& options, const Context& context) {
  const uint64_t first_seed = context.runtime.seed;
  std::set<int64_t> any_seed;
  for (int64_t repeat = 0; repeat < options.seeds; ++repeat) {
    const Indices rows = Selection{.per_class = options.shots}.rows(pool->catalog(), first_seed + repeat);
    any_seed.insert(rows.begin(), rows.end());
  }
  SharedData readable = rows_of(pool, {any_seed.begin(), any_seed.end()});
  Strings digests;
  Strings of_copies;
  if (!pool->catalog().inputs) {
    const Fingerprints prints(readable, context.pass.strict, context.runtime);
    readable = prints.data;
    digests = prints.digests;
    for (const Skipped& lost : readable->catalog().skipped) skipped[lost.name] = lost.reason;
    for (TestSet& set : sets) {
      const Fingerprints tested(set.data, /*strict=*/false, context.runtime);
      const Strings copies = sure_copies(tested, prints, context.runtime);
      for (const std::string& name : copies) of_copies.push_back(tested.digests[tested.data->catalog().row_of(name)]);
      drop(set, copies, "copies of training images", notes);
    }
  }
  const int64_t checks = std::min<int64_t>(options.shots, 4);
  for (uint64_t seed = first_seed; std::ssize(draws) < options.seeds; ++seed) {
    const SharedData wanted = drawn(pool, options.shots, seed);
    const SharedData shots = shared_with(wanted, readable->catalog().names, true);
    if (!shots || shots->catalog().classes != pool->catalog().classes) {
      throw Error(pool->catalog().source,
                  "a class has no training image that can be read. " + skipped_note(readable->catalog()),
                  "mend those files");
    }
    const SharedData others = spare ? spare : shared_with(pool, wanted->catalog().names, false);
    Draw& added = draws.emplace_back(Draw{shots, others ? drawn(others, checks, seed) : nullptr, of_copies});
    if (digests.empty()) continue;
    for (const std::string& name : shots->catalog().names)
      added.digests.push_back(digests[readable->catalog().row_of(name)]);
    if (!added.validation || !contains(options.methods, "probe")) continue;
    std::ranges::copy(Fingerprints(added.validation, /*strict=*/false, context.runtime).digests,
                      std::back_inserter(added.digests));
  }
  const Indices sizes = histogram(pool->catalog().labels, std::ssize(classes.labels));
  const Indices short_of =
      indices_where(std::ssize(sizes), [&](int64_t label) { return sizes[label] < options.shots; });
  if (!short_of.empty()) {
    notes.push_back(sformat("These classes have fewer than {} to train on, and as few as {}: {}.",
                            counted(options.shots, "image"), std::ranges::min(sizes),
                            listed(gathered(pool->catalog().classes, short_of))));
  }
}

void Task::leave_out(const Strings& digests, const Context& context) {
  const std::set<std::string> known(digests.begin(), digests.end());
  for (TestSet& set : sets) {
    if (known.empty() || set.data->catalog().inputs) continue;
    const Fingerprints prints(set.data, /*strict=*/false, context.runtime);
    const Catalog& catalog = prints.data->catalog();
    const Indices groups = labels_of(catalog).groups;
    const Indices used = gathered(
        groups, indices_where(catalog.size(), [&](int64_t row) { return known.contains(prints.digests[row]); }));
    const std::set<int64_t> barred(used.begin(), used.end());
    const Indices rows = indices_where(catalog.size(), [&](int64_t row) { return barred.contains(groups[row]); });
    drop(set, gathered(catalog.names, rows), "those that the prompts were learned on", notes);
  }
}

std::string Task::split_file(const Draw& draw) const {
  Json splits = {{"train", Json::array()}, {"val", Json::array()}, {"test", Json::array()}};
  for (const auto& [split, data] :
       {std::pair("train", draw.shots), {"val", draw.validation}, {"test", sets.front().data}}) {
    for (int64_t row = 0; data && row < data->catalog().size(); ++row) {
      const Catalog& catalog = data->catalog();
      const std::string& label = catalog.classes[catalog.labels[row]];
      splits[split].push_back(Json::array({catalog.names[row], sets.front().outputs.at(label), label}));
    }
  }
  return dump_json(splits) + "\n";
}

}  // namespace unseen::prompt
