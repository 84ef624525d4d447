#include "unseen/commands/shift/probe_data.h"

#include "unseen/commands/divided_data.h"
#include "unseen/core/format.h"

namespace unseen::shift {

std::string copies_note(const std::string& set, const Strings& copies) {
  return sformat("{}: {} left out as copies of those that the probe is fitted to: {}.", set,
                 counted(std::ssize(copies), "image"), listed(copies, 3));
}

ProbeData::ProbeData(const Inputs& inputs, const std::string& given, const Context& context) {
  given.empty() ? divide(inputs, context) : open(inputs, given, context);
  if (!train->catalog().inputs) prints_.emplace(train, /*strict=*/false, context.runtime);
  const Strings copies = copies_in(test, context.runtime);
  if (copies.empty()) return;
  Catalog catalog = test->catalog();
  if (std::ssize(copies) == catalog.size())
    throw Error(catalog.source, "every image to test on is a copy of one that the probe is fitted to",
                "give --train other images");
  catalog.notes.push_back(copies_note(short_path(catalog.source), copies));
  const Indices rows = indices_where(
      catalog.size(), [&](int64_t row) { return !std::ranges::binary_search(copies, catalog.names[row]); });
  test = recatalogued(test, rows, catalog.subset(rows));
}

Strings ProbeData::copies_in(const SharedData& data, const Runtime& runtime) const {
  return prints_ && !data->catalog().inputs ? sure_copies({data, /*strict=*/false, runtime}, *prints_, runtime)
                                            : Strings();
}

void ProbeData::divide(const Inputs& inputs, const Context& context) {
  DividedData data = train_and_test(inputs, /*caps_training=*/true, context);
  train = std::move(data.train);
  Catalog catalog = data.seen->catalog();
  catalog.split = catalog.splits.front();
  catalog.skipped = data.all->catalog().skipped;
  catalog.notes = data.notes;
  test = recatalogued(std::move(data.seen), first_indices(catalog.size()), catalog);
}

void ProbeData::open(const Inputs& inputs, const std::string& given, const Context& context) {
  test = context.dataset(inputs);
  DataOptions all = inputs.data_options;
  all.split = {"all"};
  all.selection.per_class = 0;
  const SharedData offered = context.further_dataset(given, all);
  const Catalog& catalog = offered->catalog();
  catalog.require_labels();
  const bool has_split = contains(catalog.splits, "train");
  const Indices rows =
      indices_where(catalog.size(), [&](int64_t row) { return !has_split || catalog.splits[row] == "train"; });
  train =
      rows_of(offered, gathered(rows, inputs.data_options.selection.rows(catalog.subset(rows), context.runtime.seed)));
  if (train->catalog().classes.size() < 2) throw Error(given, "a probe needs two or more classes", "give more");
}

}  // namespace unseen::shift
