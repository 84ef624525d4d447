#include "unseen/commands/shift/alignment.h"

#include <atomic>
#include <regex>
#include <set>

#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"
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

/// Whether two arrays have their classes in the same rows, as CIFAR-C has those of the CIFAR test set. An array of
/// clouds may have been made from files.
bool has_same_rows(const Catalog& a, const Catalog& b) {
  const auto is_array = [](const Catalog& data) {
    return std::regex_search(data.names.front(), std::regex("#[0-9]+$"));
  };
  if (a.size() != b.size() || a.classes.size() != b.classes.size() || !(is_array(a) || a.holds_clouds) || !is_array(b))
    return false;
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
    rows[{clean_classes[clean.labels[row]], replaced(clean.names[row], "/", "_")}] = row;  // Its name among all splits.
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

/// Undefined if it cannot be read, which the pass will say.
at::Tensor image_at(const Dataset& data, int64_t row) {
  try {
    return data.catalog().inputs ? thumbnails(data, {data.catalog().names[row]}, 32, {})[0]
                                 : as_picture(data.load(row).tensors.at("image"));
  } catch (const Error&) {
    return {};
  }
}

double likeness(const at::Tensor& a, const at::Tensor& b) { return outline_of(a).dot(outline_of(b)).item<double>(); }

/// Whether a sample of the shifted images look more like their partners than like others of their class; nothing if
/// there are too few to tell. Unrelated sets often number their files alike, and pass this about once in 5,000 times.
std::optional<bool> look_alike(const Dataset& clean, const Dataset& shifted, const Indices& partners,
                               const Runtime& runtime) {
  constexpr size_t fewest = 13;
  constexpr size_t most = 64;
  Indices rows = indices_where(std::ssize(partners), [&](int64_t row) { return partners[row] != no_row; });
  Random(runtime.seed, "look alike").shuffle(rows);
  rows.resize(std::min(rows.size(), most));
  if (rows.size() < fewest) return std::nullopt;
  const Catalog& catalog = clean.catalog();
  const std::vector<Indices> members = catalog.rows_by_class();
  std::atomic<int> wins = 0;
  runtime.for_each(std::ssize(rows), [&](int64_t i) {
    const int64_t partner = partners[rows[i]];
    Indices others =
        members[catalog.labels[partner]].size() > 1 ? members[catalog.labels[partner]] : first_indices(catalog.size());
    std::erase(others, partner);
    const int64_t decoy = others[Random(runtime.seed, catalog.names[partner]).below(std::ssize(others))];
    const std::array images = {image_at(shifted, rows[i]), image_at(clean, partner), image_at(clean, decoy)};
    if (!std::ranges::all_of(images, &at::Tensor::defined)) return;
    const auto best_likeness = [&](const at::Tensor& image) {
      return std::max(likeness(images[0], image), likeness(images[0], benchmark_view(image)));
    };
    if (best_likeness(images[1]) > best_likeness(images[2])) ++wins;
  });
  const auto count = static_cast<double>(rows.size());
  return wins >= count / 2 + 1.8 * std::sqrt(count);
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
  if (set.origin == Origin::copies && !most_have_one)
    throw Error(shifted.catalog().source, "its images cannot be paired with the clean ones",
                "give each copy its clean image's class and file name");
  return most_have_one && (set.origin == Origin::copies ||
                           look_alike(clean, shifted, rows, runtime).value_or(set.origin == Origin::likely_copies))
             ? rows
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
                        const Runtime& runtime) {
  const Catalog& catalog = data->catalog();
  const char* for_arrays = contains(catalog.names.front(), '#')
                               ? "give as DATA the clean array or batch file that it was made from; or "
                               : "";
  if (set.origin == Origin::likely_copies && clean.probe != nullptr) {
    throw Error(catalog.source,
                "its images are copies, but not of the clean ones by name and look, so they may be of those that the "
                "probe is fitted to",
                sformat("{}give as DATA, with --split, the images that they were made from", for_arrays));
  }
  const Indices tested = judge.classes_of(clean.tested->catalog());
  Selection shared = {.per_class = clean.selection.per_class};
  Strings others;
  for (size_t label = 0; const int64_t known : judge.classes_of(catalog))
    (contains(tested, known) ? shared.classes : others).push_back(catalog.classes[label++]);
  if (shared.classes.empty()) {
    throw Error(catalog.source,
                sformat("none of its classes ({}) is among the clean ones ({})", listed(others, 5),
                        listed(clean.tested->catalog().classes, 5)),
                sformat("{}name the classes alike, or match them with --class-map", for_arrays));
  }
  Alignment alignment = {rows_of(data, shared.rows(catalog, runtime.seed))};
  if (!others.empty() && clean.selection.classes.empty())
    alignment.notes.push_back(
        sformat("{}: left out, since no clean image is of the same class: {}.", set.name, listed(others, 20)));
  Strings lacking;
  const Indices found = judge.classes_of(catalog);
  for (size_t label = 0; label < tested.size(); ++label) {
    if (!contains(found, tested[label])) lacking.push_back(clean.tested->catalog().classes[label]);
  }
  if (!lacking.empty())
    alignment.notes.push_back(
        sformat("{} lacks some of the clean classes, which its gap leaves out: {}.", set.name, listed(lacking)));
  if (clean.probe != nullptr) alignment.barred = clean.probe->copies_in(alignment.data, runtime);
  if (!alignment.barred.empty()) alignment.notes.push_back(copies_note(set.name, alignment.barred));
  if (set.origin == Origin::likely_copies)
    alignment.notes.push_back(
        sformat("{}: its images are not copies of the clean ones by name and look, so the two are compared unpaired.",
                set.condition.corruption != nullptr ? "The stored suite" : set.name));
  return alignment;
}

}  // namespace

Alignment align(const ShiftedSet& set, const CleanImages& clean, const Judge& judge, const Runtime& runtime) {
  SharedData data = set.open();
  if (set.is_generated) return {data, data->catalog().names};
  if (set.is_imagenet_v2 && judge.knows_imagenet()) data = with_wordnet_ids(data);
  const Indices partners = partners_of(set, *data, *clean.whole, judge, runtime);
  return partners.empty() ? align_classes(set, data, clean, judge, runtime) : align_copies(set, data, partners, clean);
}

std::optional<View> matching_view(const Alignment& alignment, const Dataset& clean) {
  constexpr int64_t most = 16;
  const int64_t count = alignment.data->catalog().size();
  const Strings& names = clean.catalog().names;
  int64_t framed = 0;
  double crop_lead = 0;
  for (int64_t i = 0, sampled = std::min(count, most); i < sampled; ++i) {
    const int64_t row = i * count / sampled;
    const at::Tensor copy = image_at(*alignment.data, row);
    if (!copy.defined() || size_of(copy) != Size{imagenet_side, imagenet_side}) continue;
    ++framed;
    if (alignment.partners.empty()) continue;
    const at::Tensor image = image_at(clean, std::ranges::lower_bound(names, alignment.partners[row]) - names.begin());
    if (image.defined()) crop_lead += likeness(copy, benchmark_view(image)) - likeness(copy, image);
  }
  return framed == 0 ? std::nullopt : std::optional(crop_lead < 0 ? View::squashed : View::benchmark);
}

}  // namespace unseen::shift
