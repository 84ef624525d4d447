#include "unseen/commands/anomaly/masks.h"

#include "unseen/core/format.h"

namespace unseen::ood {
namespace {

/// What an image and its mask have in common: the name without its ending, and perhaps the folder.
std::string key_of(const fs::path& name, bool with_folder) {
  std::string stem = folded(name.stem().string());
  if (stem.ends_with(" mask")) stem.resize(stem.size() - std::string_view(" mask").size());
  return with_folder ? folded(name.parent_path().filename().string()) + "/" + stem : stem;
}

at::Tensor framed_mask(const at::Tensor& pixels, Size image, Recipe recipe) {
  const Size own = size_of(pixels);
  if (std::abs(std::log(1.0 * own.height * image.width / own.width / image.height)) > 0.02)
    throw Error("", "its mask has other proportions", "");
  const at::Tensor levels = pixels.amax(2, /*keepdim=*/true);
  if (!levels.any().item<bool>()) throw Error("", "its mask marks nothing, or is 16-bit and marks with 1", "");
  recipe.filter = Filter::nearest;
  const at::Tensor marked = (levels > levels.max().item<double>() / 2).to(at::kByte).expand({-1, -1, 3}).contiguous();
  return recipe.frame(resize(marked, image, Filter::nearest)).select(2, 0) > 0;
}

}  // namespace

std::string masks_beside(const std::string& source) {
  if (!fs::is_directory(source)) return "";
  for (const fs::directory_entry& item : fs::directory_iterator(source)) {
    if (item.is_directory() && is_folder_of_masks(item.path().filename())) return item.path();
  }
  return "";
}

Localisation localise(const HeatMaps& maps, const Examples& test, const std::vector<bool>& is_anomalous,
                      const std::string& folder, const Recipe& recipe, const Context& context, Strings& notes) {
  const SharedData files = context.further_dataset(folder, {.split = {"all"}, .needs_no_labels = true});
  const Strings& names = files->catalog().names;
  const bool with_folder = std::ranges::all_of(names, [](const std::string& name) { return contains(name, '/'); });
  std::multimap<std::string, int64_t> rows;
  for (int64_t row = 0; row < std::ssize(names); ++row) rows.emplace(key_of(names[row], with_folder), row);
  std::multiset<std::string> wanted;
  for (int64_t i = 0; i < test.size(); ++i) {
    if (is_anomalous[i]) wanted.insert(key_of(test.name(i), with_folder));
  }

  std::vector<at::Tensor> masks(test.size());
  Strings faults(test.size());
  context.runtime.for_each(test.size(), [&](int64_t i) {
    if (!is_anomalous[i]) return;
    const std::string key = key_of(test.name(i), with_folder);
    try {
      if (rows.count(key) != 1 || wanted.count(key) != 1)
        throw Error("", rows.contains(key) ? "it is not clear which mask is its" : "it has no mask", "");
      masks[i] = framed_mask(files->load(rows.find(key)->second).tensors.at("image"),
                             size_of(test.data->load(test.rows[i]).tensors.at("image")), recipe);
    } catch (const Error& error) {
      if (context.pass.strict)
        throw Skipped{test.name(i), error.cause(), "give it one 8-bit mask of its own size in " + folder}.refusal();
      faults[i] = sformat("{} ({})", test.name(i), error.cause());
    }
  });
  const Indices kept = indices_where(test.size(), [&](int64_t i) { return faults[i].empty(); });
  std::erase(faults, "");
  if (!faults.empty())
    notes.push_back(
        sformat("{} left out of the figures for pixels: {}.", counted(std::ssize(faults), "image"), listed(faults, 3)));
  return localisation([&](int64_t i) { return maps(kept[i]); }, gathered(masks, kept), context.runtime);
}

}  // namespace unseen::ood
