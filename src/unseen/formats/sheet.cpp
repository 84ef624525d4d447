#include "unseen/formats/sheet.h"

#include <regex>

#include "unseen/core/format.h"

namespace unseen {

bool is_blank(const std::string& cell) {
  static const Strings blanks = {"", "na", "n/a", "#n/a", "nan", "null", "none", "–", "—"};
  return !parse_number(cell) && contains(blanks, folded(cell));
}

std::string cell_key(const std::string& cell) {
  const std::optional<double> number = parse_number(replaced(cell, ",", "."));
  return number ? sformat("{}", *number) : folded(cell);
}

Sheet::Sheet(fs::path path, const std::vector<RowTest>& openers, const std::string& wanted) : path_(std::move(path)) {
  if (const std::string extension = folded(path_.extension().string());
      extension.starts_with(".xls") || extension == ".ods")
    throw Error(path_, "it is a workbook", "save the sheet as CSV");
  rows_ = read_table(path_, openers).rows;
  if (rows_.empty()) throw Error(path_, "no row near its top is a header with the columns that are needed", wanted);
  header_ = rows_.front().cells;
  // The header may come again, where files were joined.
  std::erase_if(rows_, [&](const TextRow& row) { return row.cells == header_ || row.cells.front().starts_with("# "); });
  if (rows_.empty()) throw Error(path_, "it has a header, but no rows", "give one that has");
  for (const TextRow& row : rows_) {
    if (row.cells.size() > header_.size())
      throw fault(row, sformat("it has {} cells, and the header {}", row.cells.size(), header_.size()),
                  "name every column, and put quotes around a cell that holds a comma");
  }
}

Error Sheet::fault(const TextRow& row, const std::string& cause, const std::string& remedy) const {
  return {sformat("{}, line {}", path_.string(), row.line), cause, remedy};
}

Error Sheet::misread(const TextRow& row, size_t column, const std::string& kind) const {
  return fault(row, sformat("'{}' under '{}' is not {}", shortened(row.cell(column), 40), header_[column], kind),
               "correct it, or remove the row");
}

std::optional<double> Sheet::number(const TextRow& row, size_t column) const {
  if (is_blank(row.cell(column))) return std::nullopt;
  const std::optional<double> value = parse_number(trimmed(replaced(replaced(row.cell(column), "%", ""), ",", ".")));
  if (!value) throw misread(row, column, "a number");
  return value;
}

int64_t Sheet::count(const TextRow& row, size_t column) const {
  std::string cell = row.cell(column);
  static const std::regex grouped("[1-9][0-9]{0,2}([,.' ][0-9]{3})+");
  if (!parse_integer(cell) && std::regex_match(folded(cell), grouped))
    std::erase_if(cell, [](char letter) { return letter < '0' || letter > '9'; });
  const std::optional<int64_t> value = parse_integer(whole_number_or_text(replaced(cell, ",", ".")));
  if (!value || *value < 0 || *value > 1'000'000'000'000) throw misread(row, column, "a count");
  return *value;
}

bool Sheet::flag(const TextRow& row, size_t column) const {
  static const Strings yes = {"1", "true", "yes", "y", "t"};
  static const Strings no = {"0", "false", "no", "n", "f"};
  const std::string key = cell_key(row.cell(column));
  if (!contains(yes, key) && !contains(no, key)) throw misread(row, column, "1 or 0, true or false");
  return contains(yes, key);
}

}  // namespace unseen
