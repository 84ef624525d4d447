#include "unseen/data/dataset.h"

#include <map>
#include <regex>
#include <set>

#include "unseen/core/format.h"
#include "unseen/data/arrays.h"
#include "unseen/data/clouds/modelnet.h"
#include "unseen/data/clouds/reader.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/shape.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

class ListedDataset final : public Dataset {
 public:
  ListedDataset(Catalog catalog, Listing listing, std::optional<CloudReader> clouds)
      : Dataset(std::move(catalog)), listing_(std::move(listing)), clouds_(std::move(clouds)) {}

  Sample load(int64_t index) const override { return decoded(index, listing_.read(listing_.entries[index])); }

  std::optional<Sample> load_unless(int64_t index, const IsKnown& is_known) const override {
    const StoredImage stored = listing_.read(listing_.entries[index]);
    if (is_known(index, clouds_ ? clouds_->digest(stored) : stored.digest())) return std::nullopt;
    return decoded(index, stored);
  }

 private:
  Sample decoded(int64_t index, const StoredImage& stored) const {
    Image image = clouds_ ? (*clouds_)(stored) : stored.decode();
    if (clouds_) return {index, catalog().names[index], {{"image", image.pixels}}, image.changes, listing_.is_framed};
    const std::optional<ReadyInputs>& inputs = catalog().inputs;
    if (image.pixels.is_floating_point() ? !inputs || image.pixels.sizes() != at::IntArrayRef(inputs->shape)
                                         : inputs.has_value()) {
      throw Error("", "it differs in type or size from the other images", "prepare them all alike");
    }
    return {
        index,      catalog().names[index], {{"image", image.pixels}}, std::move(image.changes), /*is_framed=*/false,
        image.depth};
  }

  Listing listing_;
  std::optional<CloudReader> clouds_;
};

Listing list_source(const fs::path& source, const DataOptions& options) {
  if (!fs::exists(source)) {
    throw Error(source, "there is no such folder or file", "give a folder of images, a CSV list or an array file");
  }
  if (folded(source.extension().string()) == ".json" && !fs::is_directory(source))
    return list_split_file(source, options);
  std::optional<Listing> clouds = modelnet::list(source);
  std::vector<ImageArray> arrays = read_arrays(source);
  if (arrays.empty() && !clouds && !fs::is_directory(source)) return list_table(source, options);
  if (!(options.root + options.path_column + options.label_column + options.group_column).empty()) {
    throw Error(source, "it is not a list, so --root and the --...-column options cannot apply",
                "leave them out, or give a CSV list with the columns path,label,group");
  }
  if (clouds && arrays.empty()) return std::move(*clouds);
  return arrays.empty() ? list_folder(source, options) : list_arrays(source, std::move(arrays));
}

/// Keeps the splits asked for, or else the labelled one that a model is least likely to have been trained on.
Strings keep_splits(Listing& listing, const std::string& source, const DataOptions& options) {
  const Strings& typed = options.split;
  std::map<std::string, bool> is_labelled;
  for (const Entry& entry : listing.entries) is_labelled[entry.split] |= !entry.label.empty();
  Strings present;
  for (const auto& [name, labelled] : is_labelled) {
    if (!name.empty()) present.push_back(name);
  }
  if (typed.size() == 1 && folded(typed.front()) == "all") return present;

  Strings chosen;
  for (const std::string& name : typed) chosen.push_back(find_split(present, name, source, "--split"));
  if (present.empty()) return {};
  Strings order = options.split_order;
  if (contains(present, "val") && is_labelled["val"] && contains(present, "test") && !is_labelled["test"])
    std::erase(order, "test");
  const auto preferred = std::ranges::find_first_of(order, present);
  if (chosen.empty() && preferred != order.end()) chosen = {*preferred};
  if (chosen.empty()) {
    const auto rank = [&](const std::string& name) {
      return std::tuple(!is_labelled[name], name != "test", name != "val", name != "train");
    };
    chosen = {std::ranges::min(present, {}, rank)};
    if (is_labelled.size() > 1) {
      listing.notes.push_back(
          sformat("Used the {} split. The data has {}; --split chooses among them.", chosen.front(), listed(present)));
    }
  }
  if (const auto loose = std::ranges::count(listing.entries, "", &Entry::split); loose > 0) {
    listing.notes.push_back(sformat("{} in no split left out; --split all includes them.", counted(loose, "image")));
  }
  const auto elsewhere = [&](const Entry& entry) { return !contains(chosen, entry.split); };
  std::erase_if(listing.entries, elsewhere);
  std::erase_if(listing.empty_classes, elsewhere);
  return chosen;
}

/// False if the map names none of the classes.
bool rename_classes(Listing& listing, const fs::path& file, bool may_miss) {
  std::set<std::string> labels;
  for (const Entry& entry : listing.entries) labels.insert(entry.label);
  std::map<std::string, std::string> renamed = read_class_table(file, labels, "new name");
  if (renamed.empty()) {
    if (may_miss) return false;
    throw Error(file, "no row starts with a class of the data",
                "write one row per class: its present name, a comma, its new name. The classes are " +
                    listed({labels.begin(), labels.end()}));
  }
  for (std::vector<Entry>* entries : {&listing.entries, &listing.empty_classes}) {
    for (Entry& entry : *entries) {
      if (renamed.contains(entry.label)) entry.label = renamed[entry.label];
    }
  }
  for (std::string& name : listing.class_order) {
    if (renamed.contains(name)) name = renamed[name];
  }
  std::erase_if(labels, [&](const std::string& label) { return label.empty() || renamed.contains(label); });
  if (!labels.empty()) {
    listing.notes.push_back(
        sformat("Not in the class map, and so not renamed: {}.", listed({labels.begin(), labels.end()})));
  }
  return true;
}

ReadyInputs inspect_inputs(const Listing& listing, const std::string& source) {
  constexpr int64_t sampled = 16;
  ReadyInputs inputs;
  for (int64_t i = 0; i < sampled; ++i) {
    at::Tensor pixels;
    try {
      pixels = listing.read(listing.entries[i * listing.entries.size() / sampled]).decode().pixels;
    } catch (const Error&) {
      continue;  // The pass will list it.
    }
    if (!inputs.shape.empty() && pixels.sizes() != at::IntArrayRef(inputs.shape))
      throw Error(source, "its tensors differ in size", "resize them all alike, or give the images themselves");
    inputs = {pixels.sizes().vec(), inputs.has_negatives || pixels.min().item<double>() < 0};
  }
  if (inputs.shape.empty()) listing.read(listing.entries.front());  // Throws the reason.
  return inputs;
}

}  // namespace

bool has_sample_extension(std::string_view name) { return has_image_extension(name) || has_shape_extension(name); }

std::string row_number(int64_t row, int64_t rows) { return sformat("#{:0{}}", row, std::to_string(rows - 1).size()); }

Catalog number(Listing& listing) {
  Catalog catalog = {.classes_are_folders = listing.classes_are_folders, .notes = listing.notes};
  std::ranges::sort(listing.entries, {}, &Entry::name);
  std::map<std::string, int64_t> labels;
  for (const Entry& entry : listing.entries) labels[entry.label] = no_label;
  for (const auto& [name, label] : labels) {
    if (!name.empty()) catalog.classes.push_back(name);
  }
  if (std::ranges::all_of(catalog.classes, [](const std::string& name) { return parse_integer(name).has_value(); })) {
    std::ranges::sort(catalog.classes, natural_less);
    const int64_t count = std::ssize(catalog.classes);
    if (count > 0 && parse_integer(catalog.classes.back()) <= count) catalog.serial_classes = count;
  }
  std::map<std::string, size_t> places;
  for (const std::string& name : listing.class_order) places.emplace(name, places.size());
  std::ranges::stable_sort(catalog.classes, {}, [&](const std::string& name) { return places[name]; });
  for (int64_t label = 0; const std::string& name : catalog.classes) labels[name] = label++;

  std::erase_if(listing.entries, [&](const Entry& entry) {
    const bool unusable = entry.label.empty() && !catalog.classes.empty();
    if (unusable) catalog.skipped.push_back({entry.name, "it has no label", "give it a class, or remove it"});
    return unusable;
  });
  std::map<std::string, int64_t> groups;
  for (const Entry& entry : listing.entries) {
    catalog.names.push_back(entry.name);
    catalog.splits.push_back(entry.split);
    catalog.labels.push_back(labels[entry.label]);
    if (!entry.group.empty()) catalog.groups.push_back(groups.emplace(entry.group, groups.size()).first->second);
  }

  Strings empty;
  for (const Entry& entry : listing.empty_classes) {
    if (!labels.contains(entry.label) && !contains(empty, entry.label)) empty.push_back(entry.label);
  }
  if (!empty.empty()) catalog.notes.push_back(sformat("Left out for holding no images: {}.", listed(empty, 20)));
  return catalog;
}

std::string split_kind(std::string_view name) {
  static const std::map<std::string, std::string> kinds = {{"train", "train"}, {"training", "train"}, {"val", "val"},
                                                           {"valid", "val"},   {"validation", "val"}, {"dev", "val"},
                                                           {"test", "test"},   {"testing", "test"}};
  const auto kind = kinds.find(folded(name));
  return kind == kinds.end() ? "" : kind->second;
}

std::string loose_split_kind(std::string_view name) {
  for (const std::string& word : split(std::regex_replace(folded(name), std::regex("[0-9]"), " "), ' ')) {
    if (!split_kind(word).empty()) return split_kind(word);
  }
  return "";
}

std::string find_split(const Strings& present, const std::string& typed, const std::string& source,
                       const std::string& option) {
  const auto match = std::ranges::find(present, split_kind(typed).empty() ? folded(typed) : split_kind(typed), folded);
  if (match != present.end()) return *match;
  throw Error(option, sformat("{} has no split '{}'", source, typed),
              present.empty() ? sformat("leave {} out: this data has no splits", option)
                              : suggestion(typed, present) + "choose from " + joined(present, ", ") +
                                    (option == "--split" ? ", all" : ""));
}

void DataOptions::describe(Fields& fields) {
  fields.add("split", &split, "Splits to use, or 'all'; by default test, else val, else train");
  selection.describe(fields);
  fields.add("class_map", &class_map, "CSV that renames classes: present name, new name").shown_as("FILE");
  fields.add("root", &root, "Folder that a list's paths start from; by default the list's own").shown_as("DIR");
  fields.add("path_column", &path_column, "A list's column of image paths, if it has an unusual name");
  fields.add("label_column", &label_column, "A list's column of labels, if it has an unusual name");
  fields.add("group_column", &group_column, "A list's column of groups (patient, video) that no split may divide");
  fields.add("no_exif", &no_exif, "Do not turn photos upright by their EXIF tag");
  fields.add("up", &up, "The axis that points up in meshes and clouds; auto is z in OFF files, as in ModelNet, else y")
      .one_of({"auto", "x", "y", "z"});
}

std::unique_ptr<Dataset> open_dataset(const std::string& source, const DataOptions& options, uint64_t seed) {
  return open_dataset(list_source(source, options), source, options, seed);
}

std::unique_ptr<Dataset> open_dataset(Listing listing, const std::string& source, const DataOptions& options,
                                      uint64_t seed) {
  if (listing.entries.empty()) {
    throw Error(source, "there are no images in it",
                "give a folder with one subfolder of images (JPEG, PNG, WebP, TIFF, BMP) or of clouds (OFF, PLY, OBJ, "
                "XYZ, npy) per class, a CSV list, or an array file itself");
  }
  const Strings splits = keep_splits(listing, source, options);
  if (options.needs_no_labels && std::ranges::count(listing.entries, "", &Entry::label) > 0) {
    for (Entry& entry : listing.entries) entry.label.clear();
    listing.empty_classes.clear();
  }
  const bool is_renamed =
      !options.class_map.empty() && rename_classes(listing, options.class_map, options.class_map_may_miss);
  Catalog catalog = number(listing);
  if (is_renamed) catalog.serial_classes = 0;  // The user has said what the numbers mean.
  catalog.source = source;
  catalog.split = joined(splits, ",");
  const Indices rows = options.selection.rows(catalog, seed);
  listing.entries = gathered(listing.entries, rows);
  if (listing.holds_inputs) catalog.inputs = inspect_inputs(listing, source);
  const auto shapes = std::ranges::count_if(listing.entries, has_shape_extension, &Entry::name);
  catalog.holds_clouds = listing.holds_clouds || 2 * shapes > std::ssize(rows);
  std::optional<CloudReader> clouds;
  if (catalog.holds_clouds) clouds.emplace(listing, options.up, seed);
  return std::make_unique<ListedDataset>(catalog.subset(rows), std::move(listing), std::move(clouds));
}

}  // namespace unseen
