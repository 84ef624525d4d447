#include "unseen/formats/table.h"

#include <glib.h>

#include <cmath>

#include "unseen/core/format.h"

namespace unseen {
namespace {

constexpr size_t rows_above_table = 50;
constexpr size_t longest_line = 10'000'000;

/// Reads rows with the quoting of RFC 4180.
class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// The next row that is not empty; false at the end of the text.
  bool read(TextRow& row) {
    row.cells.clear();
    while (row.cells.empty() && !rest_.empty()) {
      row.line = line_++;
      separator_ == ' ' ? read_pair(row.cells) : read_cells(row.cells);
      for (std::string& cell : row.cells) cell = std::string(trimmed(cell));
      while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    }
    return !row.cells.empty();
  }

  bool ended_inside_quotes() const { return quoted_; }

 private:
  char take() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  void read_cells(Strings& cells) {
    cells.emplace_back();
    while (!rest_.empty()) {
      const char letter = take();
      if (letter == '"' && quoted_ && rest_.starts_with('"')) {
        cells.back() += take();
      } else if (letter == '"' && (quoted_ || trimmed(cells.back()).empty())) {
        quoted_ = !quoted_;
      } else if (!quoted_ && letter == separator_) {
        cells.emplace_back();
      } else if (!quoted_ && letter == '\n') {
        return;
      } else {
        cells.back() += letter;
        if (letter == '\n') ++line_;
      }
    }
  }

  /// "some/path with spaces.jpg 7"
  void read_pair(Strings& cells) {
    const size_t end = rest_.find('\n');
    const std::string_view line = trimmed(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    const size_t space = line.find_last_of(" \t");
    cells.emplace_back(line.substr(0, space));
    if (space != std::string_view::npos) cells.emplace_back(line.substr(space + 1));
  }

  std::string_view rest_;
  char separator_;
  int64_t line_ = 1;
  bool quoted_ = false;
};

}  // namespace

std::string read_text(const fs::path& path, size_t limit) {
  const std::string bytes = read_file(path, limit);
  const char* encoding = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff") ? "UTF-16" : "UTF-8";
  gsize size = 0;
  const std::unique_ptr<gchar, decltype(&g_free)> decoded(
      g_convert(bytes.data(), std::ssize(bytes), "UTF-8", encoding, nullptr, &size, nullptr), g_free);
  std::string_view rest(decoded.get(), decoded ? size : 0);
  if (!decoded || contains(rest, '\0')) {
    throw Error(path, "it is not text in UTF-8 or UTF-16", "save it as UTF-8 (in a spreadsheet, \"CSV UTF-8\")");
  }
  if (rest.starts_with("\ufeff")) rest.remove_prefix(3);
  std::string text;
  text.reserve(rest.size() + 1);
  for (size_t i = 0; i < rest.size(); ++i) {
    if (rest.substr(i, 2) != "\r\n") text += rest[i] == '\r' ? '\n' : rest[i];
  }
  return text + '\n';
}

size_t find_column(const Strings& header, const Strings& names) {
  const auto key = [](const std::string& name) {
    std::string plain = folded(name);
    std::erase_if(plain, [](char letter) { return contains(std::string_view(" #%@.()[]"), letter); });
    return plain;
  };
  for (const std::string& name : names) {
    const auto cell = std::ranges::find(header, key(name), key);
    if (cell != header.end()) return cell - header.begin();
  }
  return absent;
}

std::string label_key(const std::string& label) {
  const std::string key = folded(label);
  // Folding reads '-' as a space, which would also join "-2" with "2" and "A-" with "A".
  return display_width(key) <= 1 || label.starts_with('-') || label.ends_with('-') ? label : key;
}

std::string whole_number_or_text(const std::string& cell) {
  if (const std::optional<double> number = parse_number(cell);
      number && *number == std::floor(*number) && cell.find("00e+") != std::string::npos)
    return sformat("{:.0f}", *number);
  const size_t point = cell.find('.');
  const bool whole = point != std::string::npos && cell.find_first_not_of('0', point + 1) == std::string::npos;
  return whole && parse_integer(cell.substr(0, point)) ? cell.substr(0, point) : cell;
}

TextTable read_table(const fs::path& path, const std::vector<RowTest>& openers) {
  const std::string text = read_text(path);
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    if (end = text.find('\n', start); end - start > longest_line)
      throw Error(path, sformat("it has a line of over {}", byte_size(longest_line)),
                  "check that this is the table you meant");
  }
  for (const RowTest& opens : openers) {
    for (const char separator : {',', '\t', ';', '|', ' '}) {
      RowReader reader(text, separator);
      TextTable table = {.separator = separator};
      TextRow row;
      for (size_t seen = 0; seen < rows_above_table && reader.read(row) && !opens(row.cells); ++seen) {
        table.above = std::exchange(row, {});
      }
      if (row.cells.empty()) continue;
      table.rows.push_back(row);
      while (reader.read(row)) table.rows.push_back(row);
      if (reader.ended_inside_quotes()) {
        throw Error(sformat("{}, line {}", path.string(), table.rows.back().line), "a quotation mark is never closed",
                    "close it, or remove it");
      }
      return table;
    }
  }
  return {};
}

}  // namespace unseen
