#include "unseen/report/result.h"

#include <cmath>
#include <set>

#include "unseen/core/format.h"

namespace unseen {

Json Table::record(const std::vector<Cell>& row) const {
  Json values;
  for (size_t c = 0; c < row.size(); ++c) values[columns[c].key] = row[c].value;
  return values;
}

Json Result::to_json() const {
  Json json = {{"format", "unseen.result"}, {"format_version", 1}, {"command", command}, {"verdict", verdict}};
  for (const Finding& finding : findings) {
    json["findings"].push_back({{"kind", finding.kind},
                                {"level", finding.level_name()},
                                {"model", finding.model.empty() ? Json() : Json(finding.model)},
                                {"text", finding.text},
                                {"evidence", finding.evidence},
                                {"uncertainty", finding.uncertainty},
                                {"command", finding.command}});
  }
  json.update(values);
  json.update({{"notes", notes}, {"ranks", ranks}, {"run", run}});
  return json;
}

void Result::drop_repeated_notes() {
  std::set<std::string> said;
  std::erase_if(notes, [&](const std::string& note) { return !said.insert(note).second; });
}

void Result::complete() {
  for (Section& section : sections) {
    if (!section.later) continue;
    std::ranges::move(section.later(), std::back_inserter(section.blocks));
    section.later = nullptr;
  }
}

std::string show(const Json& value, Style style) {
  if (value.is_null()) return "";
  if (value.is_string()) return printable(value.get<std::string>());
  switch (style) {
    case Style::count:
      return with_commas(value);
    case Style::score:
    case Style::real:
      return sformat("{:.3f}", value.get<double>());
    case Style::percent:
      return percent(value);
    case Style::points:
      return sformat("{:.1f}", std::round(1000 * value.get<double>()) / 10 + 0.0);  // The sum turns -0 into 0.
    case Style::text:
      break;
  }
  return dump_json(value);
}

std::string show(const Cell& cell, Style style) {
  return show(cell.value, style) + (cell.deviation ? " ± " + show(Json(*cell.deviation), style) : "");
}

}  // namespace unseen
