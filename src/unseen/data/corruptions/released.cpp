#include "unseen/data/corruptions/released.h"

#include <ranges>

#include "unseen/data/clouds/modelnet.h"
#include "unseen/formats/hdf5.h"

namespace unseen {
namespace {

/// 0 if the folder is not named as a severity.
int64_t severity_of(const fs::path& folder) {
  const int64_t number = parse_integer(folder.filename().string()).value_or(0);
  return number >= 1 && number <= severities ? number : 0;
}

/// A folder named "scale" or "rotate" is no part of a benchmark.
const Corruption* of_images(const std::string& name) {
  const Corruption* corruption = find_corruption(name);
  return corruption != nullptr && !corruption->is_for_clouds ? corruption : nullptr;
}

void collect(const fs::path& path, int levels_left, std::vector<StoredCondition>& found) {
  std::error_code broken_link;
  const bool is_folder = fs::is_directory(path, broken_link);
  if (const Condition condition = has_hdf5_extension(path) ? modelnet::condition_of(path) : Condition();
      condition.severity > 0)
    found.push_back({condition, path});
  if (!is_folder && folded(path.extension().string()) != ".npy") return;
  if (const Corruption* corruption = of_images(is_folder ? path.filename() : path.stem())) {
    for (int64_t severity = 1; severity <= severities; ++severity) {
      const fs::path source = is_folder ? path / std::to_string(severity) : path;
      if (fs::exists(source)) found.push_back({{corruption, severity}, source});
    }
  } else if (is_folder && levels_left > 0) {
    // Only a group's folder is worth a look: any other may be a class with thousands of images.
    for (const fs::directory_entry& item : fs::directory_iterator(path)) {
      const bool is_group =
          contains(corruptions() | std::views::transform(&Corruption::group), folded(item.path().filename().string()));
      collect(item.path(), is_group ? levels_left - 1 : 0, found);
    }
  }
}

}  // namespace

std::vector<StoredCondition> find_stored_conditions(const fs::path& source) {
  fs::path path = fs::absolute(source).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (const Corruption* corruption = of_images(path.parent_path().filename());
      corruption != nullptr && severity_of(path) > 0)
    return {{{corruption, severity_of(path)}, source}};
  std::vector<StoredCondition> found;
  collect(path, 2, found);
  std::ranges::stable_sort(found, {}, [](const StoredCondition& item) {
    return std::pair(item.condition.corruption, item.condition.severity);
  });
  return found;
}

}  // namespace unseen
