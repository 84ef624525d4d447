#include "unseen/features/row_labels.h"

#include "unseen/core/format.h"
#include "unseen/data/arrays.h"
#include "unseen/data/columns.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/npy.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

std::string label_of(const std::string& cell) {
  const std::string label = composed(whole_number_or_text(cell));
  return label == "-1" ? "" : label;
}

/// The rows of a table under a header that names its labels, the header first; or none.
std::vector<TextRow> rows_with_header(const fs::path& file) {
  const auto is_header = [](const Strings& cells) { return find_columns(cells, {}).label != absent; };
  std::vector<TextRow> rows = read_table(file, {is_header}).rows;
  // A lone word that comes again is a class.
  const auto repeats = [&](const TextRow& row) { return row.cells == rows.front().cells; };
  if (!rows.empty() && rows.front().cells.size() == 1 && std::ranges::count_if(rows, repeats) > 1) return {};
  std::erase_if(rows, [](const TextRow& row) { return row.cells.front().starts_with("```"); });
  return rows;
}

void apply_table(const std::string& file, std::vector<TextRow> table, bool named_by_path, Listing& rows) {
  const Strings header = table.front().cells;
  table.erase(table.begin());
  const Columns columns = find_columns(header, {});
  const bool joins = named_by_path && columns.path != absent;
  std::map<std::string, const TextRow*> by_path;
  for (const TextRow& row : table) {
    const TextRow* first = by_path.emplace(row.cell(columns.path), &row).first->second;
    if (joins && first->cells != row.cells)
      throw Error(sformat("{}, line {}", file, row.line), sformat("its path is also on line {}", first->line),
                  "keep one of the two rows");
  }
  if (!joins && table.size() != rows.entries.size()) {
    throw Error(file,
                sformat("it has {}, but the features have {}", counted(std::ssize(table), "row"),
                        with_commas(std::ssize(rows.entries))),
                "give one for each row, in order");
  }
  for (Entry& entry : rows.entries) {
    if (joins && !by_path.contains(entry.name))
      throw Error(file, sformat("it has no row for '{}'", entry.name), "spell the paths as the features do");
    const TextRow& row = joins ? *by_path[entry.name] : table[entry.position];
    entry.label = label_of(row.cell(columns.label));
    if (columns.group != absent) entry.group = folded(whole_number_or_text(row.cell(columns.group)));
  }
  if (header.size() == 1) return;
  rows.notes.push_back(sformat("Labels{} are from the column '{}', matched by {}.",
                               columns.group == absent ? "" : sformat(", grouped by '{}',", header[columns.group]),
                               header[columns.label], joins ? "path" : "position"));
}

}  // namespace

FeatureArray read_feature_array(const std::string& name, const Mapping& bytes, const std::string& where) {
  if (std::optional<Strings> texts = read_npy_text(bytes, where)) return {name, {}, std::move(*texts)};
  return {name, read_npy(bytes, where)};
}

Strings texts_of(const std::optional<FeatureArray>& array, int64_t rows, const std::string& source,
                 const Strings& class_names) {
  if (!array) return Strings(rows);
  const std::string where = sformat("{} ({})", source, array->name);
  if (array->numbers.defined()) return label_names(array->numbers, rows, class_names, where);
  if (std::ssize(array->texts) != rows) {
    throw Error(where,
                sformat("it has {} entries, but the features have {}", with_commas(std::ssize(array->texts)),
                        counted(rows, "row")),
                "give one for each row, in order");
  }
  return array->texts;
}

void apply_labels(const std::string& value, bool named_by_path, Listing& rows) {
  const bool is_array = folded(value).ends_with(".npy");
  std::error_code too_long;
  const bool is_text = !is_array && fs::is_regular_file(value, too_long);
  if (std::vector<TextRow> table = is_text ? rows_with_header(value) : std::vector<TextRow>(); !table.empty()) {
    apply_table(value, std::move(table), named_by_path, rows);
  } else {
    const FeatureArray array = is_array ? read_feature_array("labels", map_file(value), value)
                                        : FeatureArray{"labels", {}, read_class_names(value, "--labels")};
    const Strings labels = texts_of(array, std::ssize(rows.entries), is_array || is_text ? value : "--labels");
    for (Entry& entry : rows.entries) entry.label = label_of(labels[entry.position]);
  }
  if (is_text) unify_spellings(rows);
}

}  // namespace unseen
