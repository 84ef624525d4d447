#include <map>

#include "unseen/core/format.h"
#include "unseen/data/listing.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

constexpr const char* expected = R"(write it as {"train": [["path.jpg", 0, "class name"], ...], "test": [...]})";

/// Beside the file, or in the folder that one of the published sets keeps its images in.
fs::path usual_root(const fs::path& file, const Listing& listing) {
  for (const char* folder : {"images", "101_ObjectCategories", "jpg", "2750", "SUN397", "UCF-101-midframes"}) {
    const fs::path root = file.parent_path() / folder;
    if (std::error_code absent; !listing.entries.empty() && fs::exists(root / listing.entries.front().name, absent))
      return root;
  }
  return file.parent_path();
}

}  // namespace

Listing list_split_file(const fs::path& file, const DataOptions& options) {
  const ParsedJson splits = parse_json_object(read_text(file), file, expected);
  Listing listing;
  std::map<int64_t, std::string> names;
  std::map<std::string, int64_t> numbers;
  std::map<std::string, size_t> known;
  for (const auto& [key, rows] : splits.items()) {
    const std::string split = split_kind(key).empty() ? folded(key) : split_kind(key);
    for (const ParsedJson& row : rows) {
      if (!row.is_array() || row.size() != 3 || !row[0].is_string() || !row[1].is_number_integer() ||
          !row[2].is_string())
        throw Error(file, sformat("under '{}', {} is not a path, a number and a name", key, shortened(row.dump(), 60)),
                    expected);
      const Entry entry = {fs::path(replaced(row[0], "\\", "/")).lexically_normal(),
                           composed(trimmed(row[2].get<std::string>())), split};
      const int64_t number = row[1];
      if (names.emplace(number, entry.label).first->second != entry.label ||
          numbers.emplace(entry.label, number).first->second != number) {
        throw Error(file,
                    sformat("the class {} ('{}') shares its number or its name with another", number, entry.label),
                    "give each class one number, and one name of its own");
      }
      const auto [earlier, is_new] = known.emplace(entry.name, listing.entries.size());
      if (is_new) listing.entries.push_back(entry);
      if (const Entry& twin = listing.entries[earlier->second]; twin.split != split || twin.label != entry.label)
        throw Error(file, sformat("{} is in it twice, with another label or split", entry.name),
                    "keep one of the two rows");
    }
  }
  for (const auto& [number, name] : names) listing.class_order.push_back(name);
  read_from(options.root.empty() ? usual_root(file, listing) : fs::path(options.root), file, options, listing);
  return listing;
}

}  // namespace unseen
