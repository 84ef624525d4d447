#include "unseen/core/format.h"
#include "unseen/report/render.h"

namespace unseen {
namespace {

constexpr size_t most_printed_rows = 70;
constexpr size_t widest_cell = 90;

std::string cell_text(const Cell& cell, Style style) {
  std::string text = shortened(show(cell, style), widest_cell);
  if (!cell.interval) return text;
  const auto brief = [](double hundredths) { return hundredths >= 100 ? "1.0" : sformat(".{:02.0f}", hundredths); };
  const char* mark = std::array{"", "=", "*"}[static_cast<size_t>(cell.mark)];
  if (style != Style::score)
    return sformat("{} ({} to {}){}", text, show(cell.interval->low, style), show(cell.interval->high, style), mark);
  return sformat("{} {}-{}{}", text, brief(std::floor(100 * cell.interval->low)),
                 brief(std::ceil(100 * cell.interval->high)), mark);
}

class Page {
 public:
  explicit Page(bool styled) : styled_(styled) {}

  std::string bold(const std::string& text) const { return styled_ ? "\033[1m" + text + "\033[0m" : text; }
  std::string dim(const std::string& text) const { return styled_ ? "\033[2m" + text + "\033[0m" : text; }

  std::string table(const Table& table) const {
    std::vector<std::vector<Cell>> rows(1);
    for (const Column& column : table.columns) rows[0].push_back({column.title});
    const size_t shown = std::min(table.rows.size(), most_printed_rows);
    rows.insert(rows.end(), table.rows.begin(), table.rows.begin() + static_cast<ptrdiff_t>(shown));
    if (!table.baseline.empty()) rows.push_back(table.baseline);

    Strings lines(rows.size());
    for (size_t c = 0; c < table.columns.size(); ++c) {
      const Style style = table.columns[c].style;
      size_t width = 0;
      for (const auto& row : rows) width = std::max(width, display_width(cell_text(row[c], style)));
      for (size_t r = 0; r < rows.size(); ++r) {
        const std::string text = cell_text(rows[r][c], style);
        const std::string padding(width - display_width(text), ' ');
        const std::string styled = rows[r][c].mark == Mark::best ? bold(text) : text;
        lines[r] += "  " + (style == Style::text || style == Style::score ? styled + padding : padding + styled);
      }
    }
    for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
    lines.front() = bold(lines.front());
    if (!table.baseline.empty()) lines.back() = dim(lines.back());
    if (shown < table.rows.size())
      lines.push_back(dim(sformat("  and {} more; --out saves them all", table.rows.size() - shown)));
    if (const std::string key = legend(table); !key.empty()) lines.push_back(dim(key));
    return (table.title.empty() ? "" : table.title + "\n") + joined(lines, "\n") + "\n\n";
  }

  std::string finding(const Finding& finding) const {
    const std::string heading = finding.heading() + (finding.model.empty() ? "" : ", " + finding.model);
    const std::string text = wrapped(finding.text);
    return sformat("{}\n{}{}{}\n", bold(printable(heading)),
                   finding.level == Finding::Level::problem ? bold(text) : text,
                   dim(wrapped(finding.evidence + " " + finding.uncertainty)),
                   finding.command.empty() ? "" : "  $ " + printable(finding.command) + "\n");
  }

 private:
  static std::string wrapped(const std::string& text) {
    constexpr size_t width = 100;
    Strings lines = {" "};
    for (const std::string& word : split(printable(text), ' ')) {
      if (display_width(lines.back()) + display_width(word) >= width) lines.emplace_back(" ");
      if (!word.empty()) lines.back() += " " + word;
    }
    return joined(lines, "\n") + "\n";
  }

  static std::string legend(const Table& table) {
    for (const auto& row : table.rows) {
      if (std::ranges::count(row, Mark::best, &Cell::mark) > 0) {
        return "  * best   = statistically tied with the best   ranges are 95% intervals";
      }
    }
    return "";
  }

  bool styled_;
};

}  // namespace

std::string render_terminal(const Result& result, bool styled) {
  const Page page(styled);
  std::string text = result.subject.empty() ? "" : page.bold(printable(result.subject)) + "\n\n";
  for (const Finding& finding : result.findings) text += page.finding(finding);
  result.for_each<Table>([&](const Table& table) {
    if (table.reach == Reach::everywhere || table.reach == Reach::terminal) text += page.table(table);
  });
  for (const std::string& note : result.notes) text += page.dim("Note: " + printable(note)) + "\n";
  if (!result.notes.empty()) text += '\n';
  return text + page.bold(printable(result.verdict)) + "\n";
}

}  // namespace unseen
