#include "unseen/report/render.h"

namespace unseen {
namespace {

std::string field(const Json& value) {
  if (value.is_null()) return "";
  if (!value.is_string()) return dump_json(value);
  std::string text = value;
  // A spreadsheet would run such text as a formula.
  if (text.find_first_of("=+-@\t\r") == 0 && !parse_integer(text)) text.insert(0, "'");
  return text.find_first_of(",;\"\t\r\n") == std::string::npos ? text : '"' + replaced(text, "\"", "\"\"") + '"';
}

}  // namespace

std::string render_csv(const Table& table) {
  std::vector<bool> has_interval;
  std::vector<bool> has_deviation;
  Strings header;
  for (size_t c = 0; c < table.columns.size(); ++c) {
    const std::string& key = table.columns[c].key;
    has_interval.push_back(
        std::ranges::any_of(table.rows, [&](const auto& row) { return row[c].interval.has_value(); }));
    header.push_back(field(key));
    if (has_interval[c]) header.insert(header.end(), {field(key + "_low"), field(key + "_high")});
    has_deviation.push_back(
        std::ranges::any_of(table.rows, [&](const auto& row) { return row[c].deviation.has_value(); }));
    if (has_deviation[c]) header.push_back(field(key + "_sd"));
  }
  std::string text = joined(header, ",") + "\n";
  for (const std::vector<Cell>& row : table.rows) {
    Strings fields;
    for (size_t c = 0; c < row.size(); ++c) {
      const std::optional<Interval>& interval = row[c].interval;
      fields.push_back(field(row[c].value));
      if (has_interval[c]) fields.push_back(interval ? field(interval->low) + "," + field(interval->high) : ",");
      const std::optional<double>& deviation = row[c].deviation;
      if (has_deviation[c]) fields.push_back(deviation ? field(*deviation) : "");
    }
    text += joined(fields, ",") + "\n";
  }
  return text;
}

}  // namespace unseen
