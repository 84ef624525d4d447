#include "unseen/formats/sheet.h"

#include <cmath>
#include <regex>

#include "unseen/core/format.h"

namespace unseen {

bool is_blank(const std::string& cell) {
  static const Strings blanks = {"", "na", "n/a", "#n/a", "nan", "null", "none", "–", "—"};
  return !parse_number(cell) && contains(blanks, folded(cell));
}

std::optional<bool> parse_flag(const std::string& cell) {
  if (cell == "1" || cell == "0") return cell == "1";
  const std::string key = cell.starts_with('-') ? "" : folded(cell_key(cell));
  if (contains(std::array{"1", "true", "yes", "y", "t"}, key)) return true;
  return contains(std::array{"0", "false", "no", "n", "f"}, key) ? std::optional(false) : std::nullopt;
}

std::string cell_key(const std::string& cell) {
  const std::optional<double> number = parse_number(replaced(cell, ",", "."));
  return number ? sformat("{}", *number) : label_key(cell);
}

Sheet::Sheet(fs::path path, const std::vector<RowTest>& openers, const std::string& wanted) : path_(std::move(path)) {
  if (const std::string extension = folded(path_.extension().string());
      extension.starts_with(".xls") || extension == ".ods")
    throw Error(path_, "it is a workbook", "save the sheet as CSV");
  rows_ = read_table(path_, openers).rows;
  if (rows_.empty()) throw Error(path_, "no row near its top is a header with the columns that are needed", wanted);
  header_ = rows_.front().cells;
  // The header may come again, where files were joined.
  std::erase_if(rows_, [&](const TextRow& row) {
    return row.cells == header_ || (row.cells.size() == 1 && row.cells[0].starts_with('#'));
  });
  if (rows_.empty()) throw Error(path_, "it has a header, but no rows", "give one that has");
  for (const TextRow& row : rows_) {
    if (row.cells.size() > header_.size())
      throw fault(row, sformat("it has {} cells, and the header {}", row.cells.size(), header_.size()),
                  "name every column, and put quotes around a cell that holds a comma");
  }
}

size_t Sheet::column(const Strings& names) const {
  const size_t found = find_column(header_, names);
  if (found != absent && find_column({header_.begin() + found + 1, header_.end()}, {header_[found]}) != absent)
    throw Error(path_, sformat("two columns are named '{}'", header_[found]), "rename one");
  return found;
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
  if (cell.size() < 40 && !parse_integer(cell) && std::regex_match(folded(cell), grouped))
    std::erase_if(cell, [](char letter) { return letter < '0' || letter > '9'; });
  const double value = parse_number(replaced(cell, ",", ".")).value_or(-1);
  if (value < 0 || value > 1e12 || value != std::floor(value)) throw misread(row, column, "a count");
  return static_cast<int64_t>(value);
}

bool Sheet::flag(const TextRow& row, size_t column) const {
  const std::optional<bool> value = parse_flag(row.cell(column));
  if (!value) throw misread(row, column, "1 or 0, true or false");
  return *value;
}

}  // namespace unseen
