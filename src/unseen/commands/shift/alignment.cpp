#include "unseen/commands/shift/alignment.h"

#include <regex>
#include <set>

#include "unseen/core/format.h"
#include "unseen/data/image_names.h"

namespace unseen::shift {
namespace {

constexpr int64_t no_row = -1;

/// ImageNetV2's folders are ImageNet's outputs, whichever head judges them.
SharedData with_wordnet_ids(const SharedData& data) {
  const HeadClasses imagenet = imagenet_classes();
  Catalog catalog = data->catalog();
  for (std::string& name : catalog.classes) {
    const int64_t output = parse_integer(name).value_or(-1);
    if (output >= 0 && output < std::ssize(imagenet)) name = imagenet[output].wordnet_id;
  }
  return recatalogued(data, first_indices(catalog.size()), catalog);
}

/// Whether two arrays have their classes in the same rows, as CIFAR-C has those of the CIFAR test set.
bool has_same_rows(const Catalog& a, const Catalog& b) {
  const auto is_array = [](const Catalog& data) {
    return std::regex_search(data.names.front(), std::regex("#[0-9]+$"));
  };
  if (a.size() != b.size() || a.classes.size() != b.classes.size() || !is_array(a) || !is_array(b)) return false;
  std::set<std::pair<int64_t, int64_t>> pairs;
  for (int64_t row = 0; row < a.size(); ++row) pairs.emplace(a.labels[row], b.labels[row]);
  return pairs.size() == a.classes.size();
}

/// For each shifted image, the clean one of its class and name, or `no_row`.
Indices namesakes(const Catalog& clean, const Catalog& shifted, const Judge& judge) {
  std::map<std::pair<int64_t, std::string>, int64_t> rows;
  const Indices clean_classes = judge.classes_of(clean);
  for (int64_t row = 0; const std::string& name : plain_names(clean)) {
    rows[{clean_classes[clean.labels[row]], name}] = row;
    ++row;
  }
  const Indices classes = judge.classes_of(shifted);
  Indices found;
  for (std::string name : plain_names(shifted)) {
    if (name.starts_with("fg_"))
      name = name.substr(0, name.find("_bg_")).substr(3);  // A foreground over another background.
    const auto match = rows.extract({classes[shifted.labels[found.size()]], name});
    found.push_back(match && match.key().first != no_label ? match.mapped() : no_row);
  }
  return found;
}

/// Whether a sample of the shifted images look more like their partners than like others of their class. Unrelated sets
/// often number their files alike, and pass this about once in ten thousand times.
bool look_alike(const Dataset& clean, const Dataset& shifted, const Indices& partners, const Runtime& runtime) {
  constexpr size_t fewest = 13;
  constexpr size_t most = 32;
  Indices rows = indices_where(std::ssize(partners), [&](int64_t row) { return partners[row] != no_row; });
  Random random(runtime.seed, "look alike");
  random.shuffle(rows);
  rows.resize(std::min(rows.size(), most));
  if (rows.size() < fewest) return false;
  const Catalog& catalog = clean.catalog();
  const std::vector<Indices> members = catalog.rows_by_class();
  Indices decoys;
  for (const int64_t row : gathered(partners, rows)) {
    Indices others =
        members[catalog.labels[row]].size() > 1 ? members[catalog.labels[row]] : first_indices(catalog.size());
    std::erase(others, row);
    decoys.push_back(others[random.below(std::ssize(others))]);
  }
  const auto outlines = [&](const Dataset& data, const Indices& shown) {
    const at::Tensor pixels = thumbnails(data, gathered(data.catalog().names, shown), 16, runtime).to(at::kFloat);
    const at::Tensor centred = (pixels - pixels.mean({1, 2}, /*keepdim=*/true)).flatten(1);
    return centred / centred.norm(2, 1, /*keepdim=*/true).clamp_min(1e-6);
  };
  const at::Tensor margins =
      (outlines(shifted, rows) * (outlines(clean, gathered(partners, rows)) - outlines(clean, decoys))).sum(1);
  const auto count = static_cast<double>(rows.size());
  return margins.gt(0).sum().item<double>() >= count / 2 + 1.8 * std::sqrt(count);
}

/// For each shifted image, the clean one that it is a copy of; or nothing at all, if they are other images.
Indices partners_of(const ShiftedSet& set, const Dataset& shifted, const Dataset& clean, const Judge& judge,
                    const Runtime& runtime) {
  if (set.origin == Origin::others) return {};
  const int64_t count = shifted.catalog().size();
  const Indices rows = has_same_rows(clean.catalog(), shifted.catalog())
                           ? first_indices(count)
                           : namesakes(clean.catalog(), shifted.catalog(), judge);
  const bool most_have_one = 2 * (count - std::ranges::count(rows, no_row)) >= std::min(count, clean.catalog().size());
  return most_have_one && (set.origin == Origin::copies || look_alike(clean, shifted, rows, runtime)) ? rows
                                                                                                      : Indices();
}

Alignment align_copies(const ShiftedSet& set, const SharedData& data, const Indices& partners,
                       const CleanImages& clean) {
  const Catalog& whole = clean.whole->catalog();
  Catalog catalog = data->catalog();
  const Indices rows = indices_where(catalog.size(), [&](int64_t row) {
    return partners[row] != no_row &&
           std::ranges::binary_search(clean.tested->catalog().names, whole.names[partners[row]]);
  });
  if (rows.empty())
    throw Error(catalog.source, "it holds a copy of none of the clean images that are tested on",
                "test on more of them");
  catalog.classes = whole.classes;
  catalog.serial_classes = whole.serial_classes;
  for (const int64_t row : rows) catalog.labels[row] = whole.labels[partners[row]];
  Alignment alignment = {recatalogued(data, rows, catalog.subset(rows)),
                         gathered(whole.names, gathered(partners, rows))};
  if (std::ranges::count(partners, no_row) > 0) {
    alignment.notes.push_back(sformat("{}: {} left out, for having no clean image of the same name.", set.name,
                                      counted(std::ranges::count(partners, no_row), "image")));
  }
  return alignment;
}

Alignment align_classes(const ShiftedSet& set, const SharedData& data, const CleanImages& clean, const Judge& judge,
                        uint64_t seed) {
  const Catalog& catalog = data->catalog();
  const Indices tested = judge.classes_of(clean.tested->catalog());
  Selection shared = {.per_class = clean.selection.per_class};
  Strings others;
  for (size_t label = 0; const int64_t known : judge.classes_of(catalog))
    (contains(tested, known) ? shared.classes : others).push_back(catalog.classes[label++]);
  if (shared.classes.empty()) {
    throw Error(catalog.source,
                sformat("none of its classes ({}) is among the clean ones ({})", listed(others, 5),
                        listed(clean.tested->catalog().classes, 5)),
                "name the classes alike, or match them with --class-map");
  }
  Alignment alignment = {rows_of(data, shared.rows(catalog, seed))};
  if (!others.empty() && clean.selection.classes.empty())
    alignment.notes.push_back(
        sformat("{}: left out, since no clean image is of the same class: {}.", set.name, listed(others, 20)));
  if (set.origin == Origin::copies)
    alignment.notes.push_back(
        sformat("{}: its images are not named as the clean ones are, so the two are compared unpaired.", set.name));
  return alignment;
}

}  // namespace

Alignment align(const ShiftedSet& set, const CleanImages& clean, const Judge& judge, const Runtime& runtime) {
  SharedData data = set.open();
  if (set.is_generated) return {data, data->catalog().names};
  if (set.is_imagenet_v2 && judge.knows_imagenet()) data = with_wordnet_ids(data);
  const Indices partners = partners_of(set, *data, *clean.whole, judge, runtime);
  return partners.empty() ? align_classes(set, data, clean, judge, runtime.seed)
                          : align_copies(set, data, partners, clean);
}

}  // namespace unseen::shift
