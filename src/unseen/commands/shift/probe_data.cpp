#include "unseen/commands/shift/probe_data.h"

#include <set>

#include "unseen/commands/divided_data.h"
#include "unseen/core/format.h"

namespace unseen::shift {
namespace {

/// The same for two paths to one file.
fs::path place_of(const Catalog& catalog, const std::string& name) {
  const fs::path source = catalog.source;
  return fs::weakly_canonical(fs::is_directory(source) || contains(name, '#') ? source / name
                                                                              : source.parent_path() / name);
}

}  // namespace

ProbeData::ProbeData(const Inputs& inputs, const std::string& given, const Context& context) {
  const DataOptions& options = inputs.data_options;
  if (given.empty()) {
    Inputs divided = inputs;
    HoldOut hold_out = {.test_per_class = options.selection.per_class, .tests_on_half = true};
    if (options.split.size() == 1 && folded(options.split[0]) != "all" && split_kind(options.split[0]) != "train")
      hold_out.test_split = std::exchange(divided.data_options.split, {}).front();
    DividedData data(divided, hold_out, /*trains=*/true, /*unseen_from_train=*/false, context);
    train = std::move(data.train);
    Catalog catalog = data.seen->catalog();
    catalog.split = catalog.splits.front();
    catalog.skipped = data.all->catalog().skipped;
    catalog.notes = data.notes;
    test = recatalogued(std::move(data.seen), first_indices(catalog.size()), catalog);
    return;
  }
  test = context.dataset(inputs);
  DataOptions all = options;
  all.split = {"all"};
  all.selection.per_class = 0;
  const SharedData offered = context.further_dataset(given, all);
  const Catalog& catalog = offered->catalog();
  catalog.require_labels();
  std::set<fs::path> tested;
  for (const std::string& name : test->catalog().names) tested.insert(place_of(test->catalog(), name));
  const bool has_split = contains(catalog.splits, "train");
  const Indices rows =
      indices_where(catalog.size(), [&](int64_t row) { return !has_split || catalog.splits[row] == "train"; });
  train = rows_of(offered, gathered(rows, options.selection.rows(catalog.subset(rows), context.runtime.seed)));
  for (const std::string& name : train->catalog().names) {
    if (tested.contains(place_of(catalog, name)))
      throw Error("--train", sformat("'{}' is also among the images that are tested on", name),
                  "give other images, or leave --train out");
  }
  if (train->catalog().classes.size() < 2) throw Error(given, "a probe needs two or more classes", "give more");
}

}  // namespace unseen::shift
