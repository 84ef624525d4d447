#include "unseen/core/text.h"

#include <glib.h>

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>

#include "unseen/core/format.h"

namespace unseen {
namespace {

std::string take(gchar* owned) { return std::unique_ptr<gchar, decltype(&g_free)>(owned, g_free).get(); }

/// Swapping two neighbours counts as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  std::vector<size_t> before_last = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\u00a0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

Strings split(std::string_view text, char separator) {
  Strings parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.emplace_back(text);
  return parts;
}

std::string joined(const Strings& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string listed(const Strings& names, size_t most) {
  if (names.size() < 2) return joined(names, "");
  const bool cut = names.size() > most;
  const Strings first(names.begin(), cut ? names.begin() + static_cast<ptrdiff_t>(most) : names.end() - 1);
  return joined(first, ", ") + " and " + (cut ? sformat("{} more", names.size() - most) : names.back());
}

std::string folded(std::string_view name) {
  const std::string lower = take(g_utf8_casefold(printable(name).c_str(), -1));
  std::string text = take(g_utf8_normalize(lower.c_str(), -1, G_NORMALIZE_NFKC));
  std::ranges::replace_if(text, [](char c) { return c == '_' || c == '-'; }, ' ');
  const auto repeats = std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; });
  text.erase(repeats.begin(), repeats.end());
  return std::string(trimmed(text));
}

std::string extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : folded(name.substr(dot + 1));
}

std::string composed(std::string_view text) {
  return take(g_utf8_normalize(printable(text).c_str(), -1, G_NORMALIZE_NFC));
}

std::string decomposed(std::string_view text) {
  return take(g_utf8_normalize(printable(text).c_str(), -1, G_NORMALIZE_NFD));
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool natural_less(std::string_view a, std::string_view b) {
  const auto padded = [](std::string_view text) {
    constexpr size_t digits = 20;
    std::string key;
    while (!text.empty()) {
      const size_t run = std::min(text.find_first_not_of("0123456789"), text.size());
      if (run > 0) key.append(digits - std::min(run, digits), '0');
      key += text.substr(0, std::max<size_t>(run, 1));
      text.remove_prefix(std::max<size_t>(run, 1));
    }
    return key;
  };
  return std::pair(padded(a), a) < std::pair(padded(b), b);
}

std::string suggestion(std::string_view typed, const Strings& known) {
  const std::string wanted = folded(typed);
  std::string closest;
  size_t least = std::min<size_t>(wanted.size() / 4, 3) + 1;
  for (const std::string& name : known) {
    const size_t distance = edit_distance(wanted, folded(name));
    if (distance < least) {
      least = distance;
      closest = name;
    }
  }
  return closest.empty() ? "" : sformat("did you mean '{}'? ", closest);
}

std::string printable(std::string_view text) {
  const std::string valid = take(g_utf8_make_valid(std::string(text).c_str(), static_cast<gssize>(text.size())));
  std::string shown;
  for (const char* at = valid.c_str(); *at != '\0'; at = g_utf8_next_char(at)) {
    const gunichar letter = g_utf8_get_char(at);
    const bool is_barred = g_unichar_iscntrl(letter) || letter == 0xfffe || letter == 0xffff;  // XML bars those two.
    shown += is_barred ? "\ufffd" : std::string_view(at, g_utf8_next_char(at));
  }
  return shown;
}

size_t display_width(std::string_view text) {
  const std::string valid = printable(text);
  size_t width = 0;
  for (const char* at = valid.c_str(); *at != '\0'; at = g_utf8_next_char(at)) {
    const gunichar letter = g_utf8_get_char(at);
    if (!g_unichar_iszerowidth(letter)) width += g_unichar_iswide(letter) ? 2 : 1;
  }
  return width;
}

std::string shortened(std::string_view text, size_t most) {
  std::string valid = printable(text);
  const auto limit = static_cast<glong>(most);
  if (g_utf8_strlen(valid.c_str(), -1) <= limit) return valid;
  return take(g_utf8_substring(valid.c_str(), 0, limit - 1)) + "…";
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace unseen
