#pragma once

#include <functional>
#include <string>
#include <vector>

#include "unseen/core/files.h"
#include "unseen/core/text.h"

namespace unseen {

/// A file in UTF-8 or UTF-16, as UTF-8 with every line ended by '\n'. One of over `limit` bytes is refused.
std::string read_text(const fs::path& path, size_t limit = 2'000'000'000);

struct TextRow {
  int64_t line = 0;
  Strings cells;  ///< Trimmed, and without the empty ones at the end.

  /// Empty past the end of the row.
  std::string cell(size_t column) const { return column < cells.size() ? cells[column] : ""; }
};

struct TextTable {
  std::vector<TextRow> rows;  ///< From the row that opens the table on, without empty ones. None if no row opens it.
  char separator = ',';
  TextRow above;  ///< The last row before it, such as a title.
};

using RowTest = std::function<bool(const Strings& cells)>;

/// Reads delimited text, in UTF-8 or UTF-16. The separator and the start of the table are those under which one of the
/// first rows passes a test in `openers`, which are tried in order. The separator is a comma, tab, semicolon or bar, or
/// else the last space of each line.
TextTable read_table(const fs::path& path, const std::vector<RowTest>& openers);

constexpr size_t absent = SIZE_MAX;

/// The column with the first of those names that the header has, whatever their letter case and punctuation; or
/// `absent`.
size_t find_column(const Strings& header, const Strings& names);

/// The same for two spellings of one label, such as "Cat" and "cat". Single letters stay apart: in a set of characters,
/// case is the class.
std::string label_key(const std::string& label);

/// Spreadsheets and pandas write the number 3 as "3.0", and NumPy as "3.000e+00".
std::string whole_number_or_text(const std::string& cell);

}  // namespace unseen
