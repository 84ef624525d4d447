#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace unseen {

using Strings = std::vector<std::string>;

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

/// The first of each, in order. For short lists.
inline Strings distinct(const Strings& items) {
  Strings firsts;
  for (const std::string& item : items) {
    if (!contains(firsts, item)) firsts.push_back(item);
  }
  return firsts;
}

template <class Map>
Strings keys_of(const Map& map) {
  Strings keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

/// Without white space, no-break spaces included, at either end.
std::string_view trimmed(std::string_view text);
Strings split(std::string_view text, char separator);
std::string joined(const Strings& parts, std::string_view separator);
std::string replaced(std::string text, std::string_view from, std::string_view to);
/// "a, b and c", or "a, b and 7 more" when there are more than `most`.
std::string listed(const Strings& names, size_t most = 8);

/// The form in which names are compared: one letter case, one Unicode form, and `_` or `-` as a space.
std::string folded(std::string_view name);
/// What follows the last dot of a file's name, folded; empty without one.
std::string extension_of(std::string_view name);
/// With accented letters as one character each (NFC), or as a letter and its marks (NFD), as macOS names files.
std::string composed(std::string_view text);
std::string decomposed(std::string_view text);
/// The whole of `text` as a decimal integer.
std::optional<int64_t> parse_integer(std::string_view text);
/// The whole of `text` as a finite decimal number.
std::optional<double> parse_number(std::string_view text);
/// Orders digit runs by value, so that "layer.2" comes before "layer.10".
bool natural_less(std::string_view a, std::string_view b);
/// "did you mean 'x'? " if one of `known` is a likely spelling of `typed`, else nothing.
std::string suggestion(std::string_view typed, const Strings& known);

/// Valid UTF-8 without control characters, which are replaced: safe to show in a terminal or a page.
std::string printable(std::string_view text);
/// How many terminal columns `text` takes.
size_t display_width(std::string_view text);
/// At most `most` characters, with an ellipsis at the cut.
std::string shortened(std::string_view text, size_t most);

/// An environment variable that is set and not empty.
std::optional<std::string> environment(const char* name);

}  // namespace unseen
