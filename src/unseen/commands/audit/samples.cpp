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

Strings sharing_groups_with_training(Inputs inputs, const Catalog& tested, const Context& context) {
  inputs.data_options.split = {"all"};
  inputs.data_options.selection = {};
  const SharedData data = context.dataset(inputs);
  const Catalog& all = data->catalog();
  std::set<int64_t> trained;
  for (int64_t row = 0; row < all.size(); ++row) {
    if (all.splits[row] == "train") trained.insert(all.groups[row]);
  }
  Strings names = tested.names;
  std::erase_if(names, [&](const std::string& name) { return !trained.contains(all.groups[all.row_of(name)]); });
  return names;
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
    if (options.train.empty() && !catalog.groups.empty())
      sharing_groups = sharing_groups_with_training(options.inputs, catalog, context);
  }
  DataOptions whole = options.inputs.data_options;
  whole.split = {};
  whole.selection = {};
  for (const std::string& typed : options.shifted) {
    const NamedSource named = named_source(typed, "--shifted");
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
    const Indices halves = assign_folds(labels_of(catalog), 2, Random(seed, "audit"));
    train = Pool(usable.where([&](int64_t row) { return halves[row] == 0; }).all(), seed, /*first_of_each=*/4);
    test = usable.where([&](int64_t row) { return halves[row] == 1; });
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
