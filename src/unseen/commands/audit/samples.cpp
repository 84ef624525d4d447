#include "unseen/commands/audit/samples.h"

#include "unseen/commands/shift/domains.h"
#include "unseen/core/format.h"
#include "unseen/data/corruptions/released.h"
#include "unseen/data/image_names.h"

namespace unseen::audit {
namespace {

SharedData training_split(const AuditOptions& options, const Catalog& tested, const Context& context) {
  Inputs inputs = options.inputs;
  inputs.data_options.split = {};
  inputs.data_options.split_order = {"train"};
  if (!options.train.empty()) return context.further_dataset(options.train, inputs.data_options);
  if (tested.split.empty() || contains(split(tested.split, ','), "train")) return nullptr;
  SharedData train = context.dataset(inputs);
  return train->catalog().split == "train" ? train : nullptr;
}

/// The rows of a list, which alone has groups, with those by name.
std::vector<Entry> entries_of(const std::string& source, const DataOptions& options, const Context& context) {
  const auto& live = context.live.data;
  return (live.contains(source) ? live.at(source)(options, {}) : list_table(source, options)).entries;
}

/// The group of each of the tested images whose group is also trained on.
std::map<std::string, std::string> groups_in_both(const Catalog& tested, const Catalog& train,
                                                  const DataOptions& options, const Context& context) {
  if (tested.groups.empty() || train.groups.empty()) return {};
  std::set<std::string> trained;
  for (const Entry& entry : entries_of(train.source, options, context)) {
    if (train.split.empty() || entry.split == train.split) trained.insert(entry.group);
  }
  std::map<std::string, std::string> shared;
  for (const Entry& entry : entries_of(tested.source, options, context)) {
    if (trained.contains(entry.group) && std::ranges::binary_search(tested.names, entry.name))
      shared[entry.name] = entry.group;
  }
  return shared;
}

/// For each row, whether it is in the half of its class's groups that a seed draws. One more image moves few others.
std::vector<bool> half_of(const Catalog& catalog, uint64_t seed) {
  const Labels labels = labels_of(catalog);
  std::vector<std::vector<std::pair<uint64_t, Indices>>> by_class(labels.class_count);
  for (const Indices& rows : labels.rows_by_group())
    by_class[labels.classes[rows.front()]].emplace_back(
        derive_seed(derive_seed(seed, "half"), catalog.names[rows.front()]), rows);
  std::vector<bool> is_drawn(catalog.size());
  for (auto& groups : by_class) {
    std::ranges::sort(groups);
    groups.resize((groups.size() + 1) / 2);
    for (const auto& [lot, rows] : groups) {
      for (const int64_t row : rows) is_drawn[row] = true;
    }
  }
  return is_drawn;
}

/// Each image's class and its name without folder or extension.
std::vector<std::pair<std::string, std::string>> identities_of(const Catalog& catalog) {
  std::vector<std::pair<std::string, std::string>> identities;
  for (const std::string& name : plain_names(catalog))
    identities.emplace_back(catalog.classes[catalog.labels[identities.size()]], name);
  return identities;
}

}  // namespace

Pool::Pool(SharedData data, uint64_t seed, int64_t first_of_each)
    : data_(std::move(data)), order_(first_indices(catalog().size())) {
  std::vector<uint64_t> lots(order_.size());
  std::ranges::transform(catalog().names, lots.begin(),
                         [&](const std::string& name) { return derive_seed(seed, name); });
  std::vector<double> turns(order_.size());
  for (Indices& rows : catalog().classes.empty() ? std::vector<Indices>(1, order_) : catalog().rows_by_class()) {
    std::ranges::stable_sort(rows, {}, [&](int64_t row) { return lots[row]; });
    for (int64_t place = 0; const int64_t row : rows) {
      const double spot = static_cast<double>(place) + QuickRandom(lots[row], "turn").between(0, 1);
      turns[row] =
          place++ < first_of_each ? spot - static_cast<double>(first_of_each) : spot / static_cast<double>(rows.size());
    }
  }
  std::ranges::stable_sort(order_, {}, [&](int64_t row) { return turns[row]; });
}

SharedData Pool::first(int64_t count) const {
  Indices rows(order_.begin(), order_.begin() + std::min(count, size()));
  std::ranges::sort(rows);
  Catalog chosen = catalog().subset(rows);
  chosen.notes.clear();
  return recatalogued(data_, rows, chosen);
}

Pool Pool::where(const std::function<bool(int64_t)>& holds) const {
  Pool part = *this;
  std::erase_if(part.order_, std::not_fn(holds));
  return part;
}

void Pool::prefer(const std::function<bool(int64_t)>& holds) {
  std::ranges::stable_partition(order_, std::cref(holds));
}

Pools::Pools(const AuditOptions& options, const Context& context) : data(context.dataset(options.inputs)) {
  const uint64_t seed = context.runtime.seed;
  const Catalog& catalog = data->catalog();
  catalog.require_labels();
  require_nothing_skipped(catalog, context.pass);
  if (const Strings domains = shift::find_domains(options.inputs.data);
      !domains.empty() && options.inputs.data_options.selection.classes.empty()) {
    throw Error(catalog.source, "it looks like a folder of domains, since each of its folders holds the same ones",
                sformat("give one as DATA, such as {}, and others as --shifted; or name the classes in --classes",
                        (fs::path(catalog.source) / domains.front()).string()));
  }
  notes = catalog.notes;
  std::erase_if(notes, [](const std::string& note) { return note.starts_with("Used the "); });  // The subject says so.
  test = usable = Pool(data, seed);

  const auto take = [&](const std::string& name, const SharedData& set, int64_t first_of_each = 0) {
    require_nothing_skipped(set->catalog(), context.pass);
    for (const std::string& note : set->catalog().notes) notes.push_back(sformat("{}: {}", name, note));
    if (!set->catalog().skipped.empty()) notes.push_back(sformat("{}: {}", name, skipped_note(set->catalog())));
    return Pool(set, seed, first_of_each);
  };
  if (const SharedData given = training_split(options, catalog, context)) {
    given->catalog().require_labels();
    train = take("The training set", given, /*first_of_each=*/4);
    training_images = train.size();
    sharing_groups = groups_in_both(catalog, given->catalog(), options.inputs.data_options, context);
  }
  DataOptions whole = options.inputs.data_options;
  whole.split = {};
  whole.selection = {};
  for (const std::string& typed : options.shifted) {
    NamedSource named = named_source(typed, "--shifted");
    named.name = replaced(named.name, "=", " ");  // A folder's name may hold one.
    if (find_stored_conditions(named.source).size() > 1)
      throw Error(named.source, "it holds a suite of corruptions, and an audit makes its own",
                  "give it to `unseen shift`");
    if (std::ranges::count(shifted, named.name, [](const auto& set) { return set.first.name; }) > 0)
      throw Error("--shifted", sformat("two sets are named '{}'", named.name), "give each once, as NAME=DATA");
    shifted.emplace_back(named, take(named.name, context.further_dataset(named.source, whole)));
  }
  whole.needs_no_labels = true;
  if (!options.outliers.empty()) outliers = take("The outliers", context.further_dataset(options.outliers, whole));
}

void Pools::leave_out(const std::set<std::string>& names) {
  test = usable = usable.where([&](int64_t row) { return !names.contains(data->catalog().names[row]); });
}

void Pools::provide_for_probe(uint64_t seed) {
  const Catalog& catalog = data->catalog();
  if (train.size() == 0) {
    is_halved = true;
    const std::vector<bool> is_fitted = half_of(catalog, seed);
    train = Pool(usable.where([&](int64_t row) { return is_fitted[row]; }).all(), seed, /*first_of_each=*/4);
    test = usable.where([&](int64_t row) { return !is_fitted[row]; });
  }
  std::set<std::string> known;
  for (const std::string& name : train.catalog().classes) known.insert(folded(name));
  Strings lacking = catalog.classes;
  std::erase_if(lacking, [&](const std::string& name) { return known.contains(folded(name)); });
  test = test.where([&](int64_t row) { return !contains(lacking, catalog.classes[catalog.labels[row]]); });
  if (known.size() < 2 || test.size() == 0) {
    throw Error(catalog.source,
                "the model has no head for its classes, and too few of them have images both to fit one to and to test",
                "give two or more classes with ten or more images each, named alike in every split");
  }
  if (!lacking.empty()) notes.push_back(sformat("Not tested, for lack of training images: {}.", listed(lacking)));
}

SharedData Pools::for_layers(int64_t count, const Catalog& tested, const Catalog& fitted, uint64_t seed) const {
  const Catalog& catalog = usable.catalog();
  const Indices sizes = histogram(catalog.labels, std::ssize(catalog.classes));
  Indices classes = first_indices(std::ssize(sizes));
  Random(seed, "layers").shuffle(classes);
  constexpr int64_t enough = 20;
  std::ranges::stable_sort(classes, std::greater(), [&](int64_t label) { return std::min(sizes[label], enough); });
  classes.resize(std::min(std::ssize(classes), std::clamp<int64_t>(count / enough, 10, 100)));
  Pool pool = usable.where([&](int64_t row) { return contains(classes, catalog.labels[row]); });
  pool.prefer([&](int64_t row) {
    return std::ranges::binary_search(tested.names, catalog.names[row]) ||
           std::ranges::binary_search(fitted.names, catalog.names[row]);
  });
  return pool.first(count);
}

SharedData Pools::shifted_sample(size_t set, int64_t count, const Catalog& tested) const {
  Pool pool = shifted[set].second;
  if (pool.size() > count && !pool.catalog().classes.empty()) {
    auto known = identities_of(tested);
    std::ranges::sort(known);
    const auto own = identities_of(pool.catalog());
    pool.prefer([&](int64_t row) { return std::ranges::binary_search(known, own[row]); });
  }
  return pool.first(count);
}

}  // namespace unseen::audit
