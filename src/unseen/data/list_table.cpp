#include <map>

#include "unseen/core/format.h"
#include "unseen/data/columns.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

/// Reads the table and works out its columns. The header, if there is one, is taken off the rows.
Columns read_columns(const fs::path& file, const DataOptions& options, TextTable& table, Strings& notes) {
  const auto is_header = [&](const Strings& cells) {
    const Columns columns = find_columns(cells, options);
    return columns.path != absent && columns.label != absent;
  };
  const auto is_sample = [](const Strings& cells) { return cells.size() > 1 && has_sample_extension(cells.front()); };
  const auto is_path = [](const Strings& cells) {
    return cells.size() == 1 && has_sample_extension(cells.front()) &&
           cells.front().find_first_of(",\t;|") == std::string::npos;
  };
  table = read_table(file, {is_header, is_sample, is_path});

  if (table.rows.empty() || !is_header(table.rows.front().cells)) {
    // Without a header, only "path" and "path, label" leave nothing to guess.
    const size_t count = table.rows.empty() ? 0 : table.rows.front().cells.size();
    const bool has_other_header = table.above.cells.size() > 1 && !table.above.cells[0].starts_with('#') &&
                                  (table.separator != ' ' || !contains(table.above.cells[0], ' '));
    const bool names_columns = !(options.path_column + options.label_column + options.group_column).empty();
    if (count == 0 || count > 2 || has_other_header || names_columns) {
      throw Error(file, "no header row names its columns of image paths and of labels",
                  "start it with the row path,label, or give the names with --path-column and --label-column");
    }
    return {};
  }
  const Strings header = table.rows.front().cells;
  const Columns columns = find_columns(header, options);
  std::erase_if(table.rows, [&](const TextRow& row) { return row.cells == header; });
  if (columns.group == absent && !options.group_column.empty()) {
    throw Error(file, sformat("it has no column '{}'", options.group_column),
                suggestion(options.group_column, header) + "its columns are " + listed(header, 20));
  }
  Strings unused;
  for (size_t i = 0; i < header.size(); ++i) {
    if (contains(std::array{columns.path, columns.label, columns.split, columns.group}, i) || header[i].empty())
      continue;
    if (contains(std::array{folded(header[columns.path]), folded(header[columns.label])}, folded(header[i]))) {
      throw Error(file, sformat("it has two columns named '{}'", header[i]), "rename or remove one");
    }
    unused.push_back(header[i]);
  }
  if (columns.group != absent)
    notes.push_back(sformat("Images are grouped by the column '{}'.", header[columns.group]));
  if (!unused.empty()) {
    notes.push_back(
        sformat("Labels are from the column '{}'. Columns not used: {}.", header[columns.label], listed(unused)));
  }
  return columns;
}

/// A list and a disk may spell an accented name differently, when one of them comes from macOS.
std::optional<fs::path> locate(const fs::path& root, const std::string& name) {
  for (const std::string& spelling : {name, composed(name), decomposed(name)}) {
    if (std::error_code unreadable; fs::exists(root / spelling, unreadable)) return root / spelling;
  }
  return std::nullopt;
}

}  // namespace

Listing list_table(const fs::path& file, const DataOptions& options) {
  if (has_sample_extension(file.string())) {
    throw Error(file, has_image_extension(file.string()) ? "it is a single image" : "it is a single mesh or cloud",
                "give a folder with one subfolder of images per class, or a CSV list");
  }
  Listing listing;
  TextTable table;
  const Columns columns = read_columns(file, options, table, listing.notes);
  std::map<std::string, size_t> known;
  int64_t repeats = 0;
  for (const TextRow& row : table.rows) {
    const auto fault = [&](const std::string& cause, const std::string& remedy) {
      return Error(sformat("{}, line {}", file.string(), row.line), cause, remedy);
    };
    const std::string path = row.cell(columns.path);
    if (row.cells.front().find_first_of("#`") == 0 && !has_sample_extension(path)) continue;  // A comment or a fence.
    if (row.cells.size() > columns.count) {
      throw fault(sformat("it has {} cells, where {} are expected", row.cells.size(), columns.count),
                  "put quotes around a value that holds the separator");
    }
    if (path.empty()) throw fault("it has no image path", "fill it in, or remove the row");
    const std::string split = row.cell(columns.split);
    Entry entry = {.name = fs::path(replaced(path, "\\", "/")).lexically_normal(),
                   .label = composed(whole_number_or_text(row.cell(columns.label))),
                   .split = split_kind(split).empty() ? folded(split) : split_kind(split),
                   .group = folded(whole_number_or_text(row.cell(columns.group))),
                   .position = row.line};
    if (entry.label == "-1" && !columns.named) entry.label.clear();  // OpenOOD's "unknown".
    if (columns.group != absent && entry.group.empty() && !entry.label.empty()) {
      throw fault("its group is empty", "give every image a group; one that stands alone can have a name of its own");
    }
    const auto [earlier, is_new] = known.emplace(entry.name, listing.entries.size());
    if (is_new) {
      listing.entries.push_back(std::move(entry));
      continue;
    }
    const Entry& twin = listing.entries[earlier->second];
    if (folded(twin.label) != folded(entry.label) || twin.split != entry.split || twin.group != entry.group) {
      throw fault(sformat("{} is also on line {}, with another label, split or group", path, twin.position),
                  "keep one of the two rows");
    }
    ++repeats;
  }
  if (repeats > 0) listing.notes.push_back(sformat("{} of the list ignored.", counted(repeats, "repeated row")));
  unify_spellings(listing);

  read_from(options.root.empty() ? file.parent_path() : fs::path(options.root), file, options, listing);
  return listing;
}

void read_from(const fs::path& root, const fs::path& list, const DataOptions& options, Listing& listing) {
  const auto exists = [&](const Entry& entry) { return locate(root, entry.name).has_value(); };
  if (!listing.entries.empty() && std::ranges::none_of(listing.entries, exists)) {
    throw Error(list,
                sformat("none of its images exists; the first would be {}", (root / listing.entries[0].name).string()),
                "give the folder that its paths start from with --root");
  }
  listing.read = [root, upright = !options.no_exif](const Entry& entry) {
    return read_image(locate(root, entry.name).value_or(root / entry.name), upright);
  };
}

}  // namespace unseen
