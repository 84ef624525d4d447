#include "unseen/commands/ood/parts.h"

#include <unordered_map>

#include "unseen/core/device.h"
#include "unseen/core/format.h"
#include "unseen/data/batch.h"
#include "unseen/models/on_ranks.h"

namespace unseen::ood {
namespace {

std::vector<uint64_t> keys_of_rows(const Part& part, const Runtime& runtime) {
  constexpr int64_t block = 256;
  const std::hash<std::string_view> hash;
  std::vector<uint64_t> keys(part.size());
  runtime.for_each((part.size() + block - 1) / block, [&](int64_t job) {
    for (int64_t i = job * block; i < std::min((job + 1) * block, part.size()); ++i) {
      const int64_t row = part.rows[i];
      if (part.saved) {
        keys[i] = hash(bytes_of(part.saved->layers.back().values[row].contiguous()));
        continue;
      }
      try {
        part.data->load_unless(row, [&](int64_t, const std::string& digest) { return (keys[i] = hash(digest), true); });
      } catch (const Error&) {  // The pass will list it.
        keys[i] = hash(part.catalog().source + part.catalog().names[row]);
      }
    }
  });
  return keys;
}

}  // namespace

Strings Part::classes() const {
  const Catalog& all = catalog();
  if (all.classes.empty()) return {};
  const Indices counts = histogram(gathered(all.labels, rows), std::ssize(all.classes));
  return gathered(all.classes, indices_where(std::ssize(counts), [&](int64_t label) { return counts[label] > 0; }));
}

int64_t Part::units() const {
  if (size() == 0 || catalog().groups.empty()) return size();
  const Indices groups = gathered(catalog().groups, rows);
  return std::ssize(std::set(groups.begin(), groups.end()));
}

void Part::keep_known(const Strings& known, Strings& notes) {
  std::set<std::string> plain;
  for (const std::string& label : known) plain.insert(folded(label));
  Strings others = classes();
  if (std::erase_if(others, [&](const std::string& label) { return plain.contains(folded(label)); }) == 0 ||
      others.empty())
    return;
  take_classes("", others);
  notes.push_back(sformat("{}: left out for not being in-distribution classes: {}.", name, listed(others, 5)));
}

Part Part::take(const std::string& new_name, const std::function<bool(int64_t)>& leaves) {
  const Indices going = indices_where(size(), std::cref(leaves));
  const Indices staying = indices_where(size(), std::not_fn(leaves));
  Part taken = {new_name, data, saved, gathered(rows, going), gathered(keys, going)};
  rows = gathered(rows, staying);
  keys = gathered(keys, staying);
  return taken;
}

Part Part::take_classes(const std::string& new_name, const Strings& wanted) {
  const Catalog& all = catalog();
  const Indices labels =
      indices_where(std::ssize(all.classes), [&](int64_t i) { return contains(wanted, all.classes[i]); });
  return take(new_name, [&](int64_t place) { return contains(labels, all.labels[rows[place]]); });
}

Part Part::hold_out(const std::string& new_name, int64_t count, uint64_t seed, int64_t fewest_units) {
  if (count <= 0) return {new_name, data, saved};
  const Catalog& all = catalog();
  const uint64_t draw = derive_seed(seed, new_name);
  std::unordered_map<uint64_t, uint64_t> lot_of_unit;
  std::vector<uint64_t> lots(size());
  for (int64_t i = 0; i < size(); ++i) {
    const uint64_t unit = all.groups.empty() ? keys[i] : all.groups[rows[i]];
    lots[i] = lot_of_unit.try_emplace(unit, derive_seed(draw, all.names[rows[i]])).first->second;
  }
  std::vector<uint64_t> order = lots;
  std::ranges::sort(order);
  const uint64_t by_count = order[std::min(count, size()) - 1];
  order.erase(std::ranges::unique(order).begin(), order.end());
  const uint64_t last = std::max(by_count, order[std::min(fewest_units, std::ssize(order)) - 1]);
  return take(new_name, [&](int64_t i) { return lots[i] <= last && lots[i] < order.back(); });
}

void Part::drop_copies(const Part& other, Strings& notes, bool may_empty) {
  std::vector<uint64_t> known = other.keys;
  std::ranges::sort(known);
  const Part copies = take("", [&](int64_t i) { return std::ranges::binary_search(known, keys[i]); });
  if (copies.size() == 0) return;
  if (size() == 0 && !may_empty) {
    throw Error(catalog().source, sformat("every image of {} is also in {}", name, other.name),
                "give each set images of its own");
  }
  notes.push_back(sformat("{}: {} left out for being in {} too: {}.", name, counted(copies.size(), "image"), other.name,
                          listed(gathered(catalog().names, copies.rows), 3)));
}

Strings classes_of_both(const Part& train, const std::optional<Part>& test) {
  Strings classes = train.classes();
  const std::set<std::string> known(classes.begin(), classes.end());
  std::ranges::copy_if(test ? test->classes() : Strings(), std::back_inserter(classes),
                       [&](const std::string& name) { return !known.contains(name); });
  return classes;
}

Examiner::Examiner(const Context& context, DataOptions options, bool reads_features)
    : context_(context), options_(std::move(options)), reads_features_(reads_features) {}

void Examiner::record(const Catalog& catalog, const std::string& set) {
  const std::string prefix = set.empty() ? "" : set + ": ";
  for (const Skipped& item : catalog.skipped) record_.catalog.skipped.push_back({prefix + item.name, item.reason});
  for (const std::string& note : catalog.notes) notes().push_back(prefix + note);
}

Part Examiner::open(const std::string& name, const std::string& source, Role role) {
  DataOptions options = options_;
  const bool is_main = role == Role::training || role == Role::judging;
  if (!is_main) options.split = {};
  if (role == Role::judging && options.split.empty()) options.split = {"all"};
  options.needs_no_labels = role != Role::training && role != Role::testing;
  if (role == Role::outliers || role == Role::validation || role == Role::exposure) options.selection.classes = {};
  options.split_order = role == Role::training || role == Role::exposure ? Strings{"train", "val"}
                        : role == Role::validation                       ? Strings{"val", "train"}
                                                                         : Strings{"test", "val"};
  Part part = {name};
  if (reads_features_) {
    if (fs::is_directory(source))
      throw Error(source, "it is a folder, and this run reads saved features",
                  "give MODEL and images for every set, or a file of features for every set");
    Features features;
    try {
      features = context_.saved_features(source);
    } catch (const NonFiniteFeatures& error) {  // It names a row, and there are several files.
      throw Error(source, error.what(), error.remedy());
    }
    // An array alone is named after its file.
    if (features.layers.size() == 1 && features.origin.value("model", "").empty())
      features.layers.front().name = embedding_name;
    if (features.logits.defined()) require_finite(features.logits, logits_name, features.catalog.names);
    part.saved = std::make_shared<Features>(std::move(features));
    part.rows = options.selection.rows(part.catalog(), context_.runtime.seed);
    if (is_main) record_.origin = part.saved->origin;
  } else {
    part.data = is_main ? context_.dataset({.data = source, .data_options = options})
                        : context_.further_dataset(source, options);
    const Strings& splits = part.catalog().splits;
    part.rows = indices_where(part.catalog().size(),
                              [&](int64_t row) { return splits[row].empty() || !is_folder_of_masks(splits[row]); });
    if (part.size() < part.catalog().size()) notes().emplace_back("The masks in ground_truth are not judged.");
  }
  require_nothing_skipped(part.catalog(), context_.pass);
  record(part.catalog(), name);
  if (role != Role::judging) part.keys = keys_of_rows(part, context_.runtime);
  return part;
}

std::optional<Part> Examiner::open_test_split(const Part& train) {
  const Catalog& catalog = train.catalog();
  if (reads_features_ || catalog.split.empty()) return std::nullopt;
  DataOptions options = options_;
  options.split = {};
  options.split_order = {"test", "val"};
  const std::string split = context_.dataset({.data = catalog.source, .data_options = options})->catalog().split;
  if (!contains(options.split_order, split) || contains(unseen::split(catalog.split, ','), split)) return std::nullopt;
  return open("test", catalog.source, Role::testing);
}

void Examiner::prepare(const Model& model, const Part& part, const std::optional<PassRequest>& request,
                       PassOptions options) {
  model_ = &model;
  if (options.precision == "int8")
    throw Error("--precision int8", "it is fitted to each run's images, so a saved threshold would not hold",
                "use auto, bf16 or fp32");
  if (request) {
    pass_.emplace(model, *subset(part.data, part.rows), *request, std::move(options), context_.runtime);
    return;
  }
  require_same_model(model, context_.runtime);
  const ModelInfo& info = model.info();
  if (info.mixes_images)
    throw Error(info.name, "its output for one image depends on the others in its batch",
                "give its batch norms running statistics");
  record_.origin = {
      {"model", info.name},
      {"revision", info.revision},
      {"architecture", info.architecture},
      {"preprocessing", part.catalog().inputs ? "none: the data gives the network's inputs" : info.recipe.describe()},
      {"precision", info.own_precision.empty() ? "fp32" : info.own_precision},
      {"device", kind_of(info.device)}};
}

Features Examiner::screen(const Dataset& data) const {
  const Catalog& catalog = data.catalog();
  model_->info().require_fit(catalog);
  std::vector<std::vector<Skipped>> faults(catalog.size());
  context_.runtime.for_each(catalog.size(), [&](int64_t row) {
    faults[row] = load_batch(data, std::array{row}, model_->info().recipe, context_.pass.strict).skipped;
  });
  std::vector<Skipped> lost;
  std::ranges::copy(std::views::join(faults), std::back_inserter(lost));
  Indices rows;
  Features features = {catalog.without(lost, rows)};
  features.catalog.require_same_in(context_.runtime.ranks);
  return features;
}

Examples Examiner::examine(const Part& part, bool only_screens) {
  Examples set = {part.saved, nullptr, part.rows};
  if (part.data && part.size() > 0) {
    Catalog catalog = part.catalog().subset(part.rows);
    catalog.notes.clear();
    catalog.skipped.clear();
    const SharedData data = recatalogued(part.data, part.rows, catalog);
    // The cache keeps sets apart by this name, so it must not depend on how they are divided.
    const std::string source = short_path(catalog.source) + (catalog.split.empty() ? "" : " (" + catalog.split + ")");
    const auto features =
        std::make_shared<Features>(pass_ && !only_screens ? pass_->run(*data, source) : screen(*data));
    Indices kept(features->catalog.size());
    std::ranges::transform(features->catalog.names, kept.begin(),
                           [&](const std::string& name) { return catalog.row_of(name); });
    set = {features, subset(data, kept), first_indices(std::ssize(kept))};
    record(features->catalog, part.name);
    record_.cached += features->cached;
    record_.cache_trouble = features->cache_trouble;
    if (record_.origin.empty()) record_.origin = features->origin;
  }
  used_ += set.size();
  return set;
}

Result Examiner::describe(const std::string& subject) const {
  const Catalog& catalog = record_.catalog;
  const int64_t skipped = std::ssize(catalog.skipped);
  Result result = {.subject = subject, .notes = catalog.notes, .run = record_.origin};
  result.values = {{"found", used_ + skipped}, {"samples", used_}, {"skipped", catalog.skipped}};
  if (skipped > 0)
    result.notes.push_back(sformat("Skipped {}: {}.", counted(skipped, "image"), skipped_reasons(catalog)));
  if (!record_.cache_trouble.empty()) result.notes.push_back(record_.cache_trouble);
  result.run["cached"] = record_.cached;
  return result;
}

void require_alike(const Features& features, const Json& origin, const std::vector<LayerFeatures>& layers) {
  constexpr const char* remedy = "save the features of every set with the same model and options";
  for (const char* key : {"model", "revision", "preprocessing", "pooling"}) {
    const std::string own = features.origin.value(key, "");
    const std::string wanted = origin.value(key, "");
    if (!own.empty() && !wanted.empty() &&
        (key == std::string_view("model") ? short_path(own) != short_path(wanted) : own != wanted))
      throw Error(features.catalog.source,
                  sformat("its {} is '{}', and that of the training set '{}'", key, own, wanted), remedy);
  }
  for (const LayerFeatures& layer : layers) {
    const auto own = std::ranges::find(features.layers, layer.name, &LayerFeatures::name);
    if (own == features.layers.end() || own->values.size(1) != layer.values.size(1))
      throw Error(features.catalog.source, sformat("it has no '{}' of width {}", layer.name, layer.values.size(1)),
                  remedy);
  }
}

at::Tensor pictures_of(const Examples& set, const Indices& places, const Runtime& runtime) {
  constexpr int64_t side = 128;
  if (!set.data) return {};
  return thumbnails(*set.data, gathered(set.features->catalog.names, gathered(set.rows, places)), side, runtime);
}

Indices most_unusual(const std::vector<double>& scores, int64_t most) {
  Indices order = first_indices(std::ssize(scores));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  order.resize(std::min(most, std::ssize(order)));
  return order;
}

}  // namespace unseen::ood
