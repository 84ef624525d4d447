#include "unseen/commands/shift/sets.h"

#include "unseen/commands/shift/judge.h"
#include "unseen/commands/shift/shape_bias.h"
#include "unseen/core/format.h"
#include "unseen/data/corruptions/released.h"

namespace unseen::shift {
namespace {

const Strings background_variants = {"only_fg", "mixed_same", "mixed_rand", "mixed_next",
                                     "no_fg",   "only_bg_b",  "only_bg_t"};

/// One severity of a CIFAR-C array.
SharedData block_of(const SharedData& array, int64_t severity) {
  const Catalog& catalog = array->catalog();
  const int64_t size = catalog.size() / severities;
  const auto repeats = [&] {
    return std::equal(catalog.labels.begin() + size, catalog.labels.end(), catalog.labels.begin());
  };
  if (catalog.size() % severities != 0 || !repeats()) {
    throw Error(catalog.source, "its rows are not the same images at five severities in turn, as CIFAR-C's are",
                "if it is one set of images, give the file another name");
  }
  return rows_of(array, indices_where(catalog.size(), [&](int64_t row) { return row / size == severity - 1; }));
}

bool has_classes(const Catalog& data, const Indices& outputs) {
  if (data.classes.size() != outputs.size()) return false;
  const auto matches = find_matches(data, gathered(imagenet_classes(), outputs));
  return std::ranges::all_of(matches,
                             [](const std::optional<ClassMatch>& match) { return match && match->by != "number"; });
}

/// Fills in what is known of a published set, from its name or its classes.
void recognise(ShiftedSet& set, const Catalog& data) {
  const std::string name = replaced(folded(set.name), " ", "");
  if (name == "imagenetr" || has_classes(data, imagenet_r_outputs())) set.imagenet_mask = imagenet_r_outputs();
  if (name == "imageneta" || has_classes(data, imagenet_a_outputs())) set.imagenet_mask = imagenet_a_outputs();
  set.is_imagenet_v2 = name.starts_with("imagenetv2") || (data.serial_classes == 1000 && data.classes.front() == "0");
  if (!set.imagenet_mask.empty() || set.is_imagenet_v2 || name == "imagenetsketch") {
    set.origin = Origin::others;
    if (name == "imagenetsketch" || set.imagenet_mask == imagenet_r_outputs()) set.kind = "style";
  }
  if (name == "stylizedimagenet" || is_cue_conflict(data)) set.kind = "texture";
  if (is_imagenet9(data)) set.kind = "background";
  if (set.kind == "texture" || set.kind == "background") {
    set.is_framed = true;
    set.origin = Origin::likely_copies;
  }
}

}  // namespace

SharedData open_whole(const Inputs& inputs, const Context& context) {
  Inputs whole = inputs;
  whole.data_options.selection = {};
  SharedData data = context.dataset(whole);
  data->catalog().require_labels();
  return data;
}

std::vector<ShiftedSet> given_sets(const std::string& typed, DataOptions options, const Context& context) {
  const auto [name, source, is_named] = named_source(typed, "--shifted");
  options.split = {};
  options.selection = {};
  const auto open = [&context, options](const std::string& path) -> SharedData {
    SharedData data = context.further_dataset(path, options);
    data->catalog().require_labels();
    return data;
  };

  std::vector<ShiftedSet> sets;
  for (const StoredCondition& stored : find_stored_conditions(source)) {
    const bool is_one_set = fs::is_directory(stored.source) || stored.condition.corruption->is_for_clouds;
    const auto open_stored = [open, stored, is_one_set] {
      return is_one_set ? open(stored.source) : block_of(open(stored.source), stored.condition.severity);
    };
    const bool is_alone = is_one_set && fs::equivalent(stored.source, source);
    sets.push_back({.name = is_alone && is_named ? name : stored.condition.name(),
                    .kind = "corruption",
                    .open = open_stored,
                    .origin = Origin::likely_copies,
                    .is_framed = true,
                    .condition = is_alone ? Condition() : stored.condition});
  }
  if (!sets.empty()) return sets;
  const SharedData data = context.further_dataset(source, options);
  sets.push_back({.name = name, .open = [data] { return SharedData(data); }});
  sets.back().is_labelled = !data->catalog().classes.empty();
  if (sets.back().is_labelled) recognise(sets.back(), data->catalog());
  return sets;
}

Strings imagenet9_variants(const fs::path& folder) {
  Strings variants;
  for (const std::string& name : background_variants) {
    if (fs::is_directory(folder / "original") && fs::is_directory(folder / name))
      variants.push_back(name + "=" + (folder / name).string());
  }
  return variants;
}

ShiftedSet corrupted_set(const SharedData& clean, Condition condition, const CorruptionOptions& options,
                         uint64_t seed) {
  const auto corrupt = [condition, options, seed](Sample& sample) {
    at::Tensor& image = sample.tensors.at("image");
    image = options.corrupted(image, condition, seed, sample.name);
  };
  const std::string key = sformat("{} {} {}", condition.name(), seed, options.no_jpeg);
  return {.name = condition.name(),
          .kind = "corruption",
          .open = [=] { return changed(clean, key, corrupt); },
          .is_generated = true,
          .condition = condition};
}

SharedData uncropped(const SharedData& data, const Recipe& recipe, View view) {
  return changed(data, sformat("uncropped {}", static_cast<int>(view)), [recipe, view](Sample& sample) {
    at::Tensor& image = sample.tensors.at("image");
    if (image.is_floating_point()) return;
    if (view == View::benchmark) image = benchmark_view(image);
    if (view == View::squashed) image = resize(image, {imagenet_side, imagenet_side}, Filter::bilinear);
    sample.is_framed = size_of(image) == Size{imagenet_side, imagenet_side};
    if (sample.is_framed) image = resize(image, recipe.input, recipe.filter);
  });
}

}  // namespace unseen::shift
