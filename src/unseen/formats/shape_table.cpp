#include <ranges>

#include "unseen/core/format.h"
#include "unseen/formats/shape_readers.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

/// A comma is a decimal mark if other separators alone give three cells, as in "0,5;1,5;2".
Strings cells_of(std::string line) {
  std::erase(line, '"');
  std::ranges::replace_if(line, [](char letter) { return letter == '\t' || letter == ';' || letter == '|'; }, ' ');
  Strings cells = split(line, ' ');
  std::erase(cells, "");
  const auto ends_in_comma = [](const std::string& cell) { return cell.starts_with(',') || cell.ends_with(','); };
  if (cells.size() < 3 || std::ranges::any_of(cells, ends_in_comma)) cells = split(line, ',');
  for (std::string& cell : cells) {
    cell = replaced(std::string(trimmed(cell)), ",", ".");
    if (cell.starts_with('+')) cell.erase(0, 1);
  }
  return cells;
}

}  // namespace

Shape read_point_table(const fs::path& path) {
  const std::string text = read_text(path);
  Shape shape;
  std::array<size_t, 3> columns = {0, 1, 2};
  size_t width = 0;
  int64_t number = 0;
  for (const auto part : std::views::split(text, '\n')) {
    ++number;
    const std::string_view line = trimmed({part.begin(), part.end()});
    if (line.starts_with('#') || line.find_first_not_of(",;|\t ") == std::string_view::npos) continue;
    const Strings cells = cells_of(std::string(line));
    std::array<double, 3> point{};
    std::ranges::transform(columns, point.begin(), [&](size_t column) {
      return column < cells.size() ? parse_number(cells[column]).value_or(NAN) : NAN;
    });
    const bool is_point = std::isfinite(point[0] + point[1] + point[2]);
    const auto numbers = [&] {
      return std::ranges::count_if(cells, [](const std::string& cell) { return parse_number(cell).has_value(); });
    };
    if (!is_point && shape.vertices.empty() &&
        (cells.size() < 3 || 2 * numbers() <= std::ssize(cells))) {  // A title, a count or a header.
      const std::array named = {find_column(cells, {"x"}), find_column(cells, {"y"}), find_column(cells, {"z"})};
      if (!contains(named, absent)) columns = named;
      continue;
    }
    if (width == 0) width = cells.size();
    if (!is_point || cells.size() != width) {
      throw Error(path,
                  is_point ? sformat("line {} has {} cells, where those above have {}", number, cells.size(), width)
                           : sformat("line {} does not give three finite numbers", number),
                  "mend or remove that line");
    }
    shape.vertices.push_back(point);
  }
  return shape;
}

}  // namespace unseen
