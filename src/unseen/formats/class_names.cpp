#include "unseen/formats/class_names.h"

#include "unseen/core/error.h"
#include "unseen/core/format.h"
#include "unseen/core/json.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

constexpr const char* one_per_line = "give one name on each line, in the order of the outputs";

using Numbered = std::vector<std::pair<int64_t, std::string>>;

Strings in_order(Numbered names, const std::string& where) {
  std::ranges::sort(names);
  Strings ordered;
  for (const auto& [number, name] : names) {
    if (number != names.front().first + std::ssize(ordered) || names.front().first > 1) {
      throw Error(where, sformat("its numbers do not run 0, 1, 2, ...: '{}' has {}", name, number), one_per_line);
    }
    ordered.push_back(name);
  }
  return ordered;
}

Strings from_json(std::string_view text, const std::string& where) {
  const ParsedJson names = parse_json_object(sformat(R"({{"names": {}}})", text), where, one_per_line).at("names");
  Numbered numbered;
  for (const auto& [key, value] : names.items()) {
    const std::optional<int64_t> position = parse_integer(key);
    if (value.is_number_integer() && names.is_object()) {
      numbered.emplace_back(value, key);
    } else if (position && value.is_primitive()) {
      numbered.emplace_back(*position, value.is_string() ? value.get<std::string>() : value.dump());
    } else {
      throw Error(where, sformat("its entry '{}' does not pair a name with a number", key), one_per_line);
    }
  }
  return in_order(numbered, where);
}

/// The lines as "3,cat" or as "cat,3"; nothing unless every one is so.
Numbered numbered_lines(const Strings& lines, bool number_first) {
  Numbered numbered;
  for (const std::string& line : lines) {
    const size_t cut = number_first ? line.find_first_of(",;:\t ") : line.find_last_of(",;:\t");
    if (cut == std::string::npos) return {};
    const std::string before(trimmed(line.substr(0, cut)));
    const std::string after(trimmed(line.substr(cut + 1)));
    const std::optional<int64_t> number = parse_integer(number_first ? before : after);
    if (!number) return {};
    numbered.emplace_back(*number, number_first ? after : before);
  }
  return numbered;
}

}  // namespace

Strings parse_class_names(std::string_view text, const std::string& where) {
  text = trimmed(text);
  if (text.starts_with('[') || text.starts_with('{')) return from_json(text, where);
  Strings lines = split(text, contains(text, '\n') ? '\n' : ',');
  for (std::string& line : lines) line = std::string(trimmed(line));
  std::erase(lines, "");
  for (const bool number_first : {true, false}) {
    if (const Numbered numbered = numbered_lines(lines, number_first); !numbered.empty())
      return in_order(numbered, where);
  }
  return lines;
}

Strings read_class_names(const std::string& value, const std::string& option) {
  std::error_code too_long;
  const bool is_list = (contains(value, ',') || value.starts_with('[')) && !fs::exists(value, too_long);
  return is_list ? parse_class_names(value, option) : parse_class_names(read_text(value), value);
}

std::map<std::string, std::string> read_class_table(const fs::path& file, const std::set<std::string>& classes,
                                                    const std::string& what) {
  std::map<std::string, std::string> by_folded;
  for (const std::string& name : classes) by_folded[folded(name)] = name;
  const auto names_a_class = [&](const Strings& cells) {
    return cells.size() >= 2 && !cells[0].empty() && by_folded.contains(folded(cells[0]));
  };
  std::map<std::string, std::string> values;
  for (const TextRow& row : read_table(file, {names_a_class}).rows) {
    if (!names_a_class(row.cells)) continue;
    const std::string& name = classes.contains(row.cells[0]) ? row.cells[0] : by_folded[folded(row.cells[0])];
    if (row.cells.size() > 2 || values.emplace(name, row.cells[1]).first->second != row.cells[1]) {
      throw Error(sformat("{}, line {}", file.string(), row.line), sformat("'{}' has more than one {}", name, what),
                  "give each class one, in quotes if it holds a comma");
    }
  }
  return values;
}

}  // namespace unseen
