#include "unseen/report/render.h"

namespace unseen {
namespace {

std::string field(const Json& value) {
  if (value.is_null()) return "";
  if (!value.is_string()) return dump_json(value);
  std::string text = value;
  // A spreadsheet would run such text as a formula.
  if (text.find_first_of("=+-@\t\r") == 0 && !parse_integer(text)) text = "'" + text;
  return text.find_first_of(",;\"\t\r\n") == std::string::npos ? text : '"' + replaced(text, "\"", "\"\"") + '"';
}

}  // namespace

Json flat_rows(const Table& table) {
  Json rows(table.rows.size() + 1, Json::array());
  for (size_t c = 0; c < table.columns.size(); ++c) {
    const std::string& key = table.columns[c].key;
    const auto add = [&](const std::string& suffix, const auto& value_of) {
      const auto has_it = [&](const std::vector<Cell>& row) { return !value_of(row[c]).is_null(); };
      if (!suffix.empty() && std::ranges::none_of(table.rows, has_it)) return;
      rows[0].push_back((key.empty() ? table.columns[c].title : key) + suffix);
      for (size_t r = 0; r < table.rows.size(); ++r) rows[r + 1].push_back(value_of(table.rows[r][c]));
    };
    add("", [](const Cell& cell) { return cell.value; });
    add("_low", [](const Cell& cell) { return cell.interval ? Json(cell.interval->low) : Json(); });
    add("_high", [](const Cell& cell) { return cell.interval ? Json(cell.interval->high) : Json(); });
    add("_sd", [](const Cell& cell) { return cell.deviation ? Json(*cell.deviation) : Json(); });
  }
  return rows;
}

std::string render_csv(const Table& table) {
  std::string text;
  for (const Json& row : flat_rows(table)) {
    Strings fields(row.size());
    std::ranges::transform(row, fields.begin(), field);
    text += joined(fields, ",") + "\n";
  }
  return text;
}

}  // namespace unseen
