// Tables to paste into a document.
#include <regex>

#include "unseen/report/render.h"

namespace unseen {
namespace {

std::string markdown(const std::string& text) {
  return std::regex_replace(printable(text), std::regex(R"([\\`*_|<>\[\]&$~#])"), R"(\$&)");
}

std::string latex(const std::string& text) {
  static const std::map<char, std::string> commands = {{'\\', "textbackslash"},  {'~', "textasciitilde"},
                                                       {'^', "textasciicircum"}, {'<', "textless"},
                                                       {'>', "textgreater"},     {'|', "textbar"}};
  std::string safe;
  for (const char letter : printable(text)) {
    if (commands.contains(letter)) {
      safe += "\\" + commands.at(letter) + "{}";
    } else {
      safe += std::string(contains(std::string_view("#$%&_{}"), letter) ? "\\" : "") + letter;
    }
  }
  return replaced(safe, "±", R"($\pm$)");
}

/// The header, and then each row.
std::vector<Strings> cells_of(const Table& table, std::string (*escape)(const std::string&)) {
  std::vector<Strings> rows(table.rows.size() + 1);
  for (size_t c = 0; c < table.columns.size(); ++c) {
    rows[0].push_back(escape(table.columns[c].title));
    for (size_t r = 0; r < table.rows.size(); ++r)
      rows[r + 1].push_back(escape(show(table.rows[r][c], table.columns[c].style)));
  }
  return rows;
}

}  // namespace

std::string render_markdown(const Table& table) {
  std::vector<Strings> rows = cells_of(table, markdown);
  Strings rule;
  for (const Column& column : table.columns) rule.emplace_back(column.style == Style::text ? "---" : "--:");
  rows.insert(rows.begin() + 1, rule);
  std::string text = "**" + markdown(table.title) + ".** " + markdown(table.caption) + "\n\n";
  for (const Strings& row : rows) text += "| " + joined(row, " | ") + " |\n";
  return text + "\n";
}

std::string render_latex(const Table& table) {
  std::string text =
      "\\begin{table}\n\\centering\n\\caption{" + latex(table.title + ". " + table.caption) + "}\n\\begin{tabular}{";
  for (const Column& column : table.columns) text += column.style == Style::text ? 'l' : 'r';
  text += "}\n\\hline\n";
  const std::vector<Strings> rows = cells_of(table, latex);
  for (size_t r = 0; r < rows.size(); ++r) text += joined(rows[r], " & ") + (r == 0 ? " \\\\\n\\hline\n" : " \\\\\n");
  return text + "\\hline\n\\end{tabular}\n\\end{table}\n\n";
}

}  // namespace unseen
